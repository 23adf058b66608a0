// Exact weights in any encoding and with any scales, straight from global memory.
//
// Where the encoding is known only at run time, a call inlines every decoder, so no kernel has
// more than one such call.
#pragma once

#include "cuda/kernels/decoders/blocks.cuh"
#include "cuda/kernels/decoders/codebooks.cuh"
#include "cuda/kernels/decoders/cubic.cuh"
#include "cuda/kernels/decoders/floats.cuh"
#include "cuda/kernels/decoders/k_quants.cuh"
#include "cuda/kernels/decoders/scaled.cuh"
#include "cuda/kernels/quads.cuh"

namespace kimi::cuda {

// One part of a group of weights: two runs of four, exact and scaled, and where they start. Values
// past the end of the row are unspecified, but finite if the row's own are.
struct WeightQuads {
  float4 values[2];
  int cols[2];
};

// What LoadWeights() needs of a Layout.
struct WeightForm {
  int run;
  bool scaled;  // Whether it can have separate scales or a factor.
  bool widened;
  bool curved;

  static constexpr WeightForm Of(Encoding encoding) {
    const Layout layout = LayoutOf(encoding);
    const Scaling& scaling = layout.scaling;
    return {layout.run, scaling.kind != Scaling::kNone || encoding == Encoding::kNvfp4Blocks,
            scaling.widened(), scaling.curved};
  }
};

// Scale `i` of a row of them.
__device__ inline float LoadScale(Bytes scales, ScaleType type, unsigned i) {
  using namespace decode;
  switch (type) {
    case ScaleType::kF32:
      break;
    case ScaleType::kF16:
      return FromF16(Half(scales + 2 * i));
    case ScaleType::kBf16:
      return LowBf16(Half(scales + 2 * i));
    case ScaleType::kE8m0:
      return LowBf16(FromE8m0(scales[i]));
    case ScaleType::kE4m3:
      return FromE4m3(scales[i], 0).x;
    case ScaleType::kI8:
      return static_cast<std::int8_t>(scales[i]);
    case ScaleType::kE5m9:
      return FromF16(Half(scales + 2 * i) << 1 & 0x7FFE);
  }
  return reinterpret_cast<const float*>(scales)[i];
}

// Applies the separate scales, the factor and the curves to four values from `col`.
__device__ inline float4 Scale(const Matrix& matrix, WeightForm form, int row, int col, float4 v) {
  const ScaleGrid& grid = matrix.scales;
  if (!form.scaled) return v;
  if (grid.data == nullptr) return v * matrix.factor;
  const auto tile_cols = static_cast<unsigned>(grid.tile_cols);
  const unsigned tile_row =
      static_cast<unsigned>(grid.first_row + row) / static_cast<unsigned>(grid.tile_rows);
  const Bytes scales = grid.data + tile_row * grid.row_bytes;
  // Unless the four share a tile, each takes a turn at the front, which keeps the code short.
  const bool together = tile_cols % 4 == 0;
#pragma unroll 1
  for (int i = 0; i < 4; ++i) {
    const unsigned tile = min(col + i, static_cast<int>(matrix.cols) - 1) / tile_cols;
    float4 scaled;
    if (form.curved) {
      const uint2 bits = reinterpret_cast<const uint2*>(scales)[tile];
      const auto level = [&](float t) { return decode::OnCurve(bits.y, t); };
      scaled = float4{level(v.x), level(v.y), level(v.z), level(v.w)} * __uint_as_float(bits.x);
    } else {
      scaled =
          v * (LoadScale(scales, form.widened ? ScaleType::kF32 : grid.type, tile) * matrix.factor);
    }
    if (together) return scaled;
    v = {v.y, v.z, v.w, scaled.x};
  }
  return v;
}

__device__ inline WeightQuads Scale(const Matrix& matrix, WeightForm form, int row, int group,
                                    int c, const Octet& v) {
  const int first = kGroupCols * group + form.run * c;
  const int second = first + (form.run == 8 ? 4 : 16);
  return {{Scale(matrix, form, row, first, {v[0], v[1], v[2], v[3]}),
           Scale(matrix, form, row, second, {v[4], v[5], v[6], v[7]})},
          {first, second}};
}

// Values() of an encoding from kFirst up to kEnd, found by halving. Cubic's widths share one.
template <int kFirst = 0, int kEnd = kEncodingCount>
__device__ __forceinline__ WeightForm AnyValues(Encoding encoding, Bytes row, int group, int c,
                                                Octet& out) {
  constexpr auto kOf = static_cast<Encoding>(kFirst);
  constexpr int kMiddle = (kFirst + kEnd) / 2;
  if constexpr (kMiddle != kFirst) {
    return static_cast<int>(encoding) < kMiddle
               ? AnyValues<kFirst, kMiddle>(encoding, row, group, c, out)
               : AnyValues<kMiddle, kEnd>(encoding, row, group, c, out);
  } else {
    if constexpr (CubicBits(kOf) == 0) Decoder<kOf>::Values(row, group, c, out);
    constexpr WeightForm kForm = WeightForm::Of(kOf);
    return kForm;
  }
}

// Part c of a group.
__device__ inline WeightQuads LoadWeights(const Matrix& matrix, int row, int group, int c) {
  Octet v = {};
  const WeightForm form = AnyValues(matrix.encoding, matrix.Row(row), group, c, v);
  if (const int bits = CubicBits(matrix.encoding)) {
    decode::CubicValues(bits, matrix.Row(row), group, c, v);
  }
  return Scale(matrix, form, row, group, c, v);
}

// Likewise in an encoding that is known, and is not Cubic.
template <Encoding kOf>
__device__ inline WeightQuads LoadWeights(const Matrix& matrix, int row, int group, int c) {
  constexpr WeightForm kForm = WeightForm::Of(kOf);
  Octet v;
  Decoder<kOf>::Values(matrix.Row(row), group, c, v);
  return Scale(matrix, kForm, row, group, c, v);
}

}  // namespace kimi::cuda
