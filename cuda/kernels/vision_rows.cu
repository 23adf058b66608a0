// Work:     a block takes a row, and a thread four or eight values of it at a time.
// Numerics: float32, with sums in a fixed order. A norm's variance is taken about its mean.
// Limits:   any width. Vectors and the table are read past their ends, into their padding.
#include <algorithm>
#include <type_traits>

#include "cuda/kernels/mla_tiles.cuh"
#include "cuda/kernels/octet_row.cuh"
#include "cuda/kernels/quads.cuh"
#include "cuda/kernels/vision_rows.h"

namespace kimi::cuda {
namespace {

constexpr int kMostThreads = 512;

LaunchShape RowShape(Index rows, Index cols, Index cols_each = 16) {
  const Index threads = RoundUp(CeilDiv(cols, cols_each), kWarp);
  return {dim3(rows), static_cast<int>(std::min<Index>(threads, kMostThreads))};
}

__device__ Activations BlockRow(const Activations& x) { return x.From(blockIdx.x * x.row_stride); }

__device__ Activations FloatRow(const float* x, Index row, Index cols) {
  return {const_cast<float*>(x) + row * cols};
}

// To quad `i` of a row.
__device__ float4 AddBias(float4 v, const Matrix& bias, unsigned i) {
  return bias.empty() ? v : AddScaled(v, 1, LoadFloats(bias.data, bias.encoding, Index{i} * 4));
}

// To octet `i`.
__device__ __forceinline__ void AddBias(float (&v)[8], const Matrix& bias, unsigned i) {
  if (bias.empty()) return;
  float addends[8];
  LoadOctet(bias.data, bias.encoding, i, addends);
#pragma unroll
  for (int j = 0; j < 8; ++j) v[j] += addends[j];
}

// Of the block's patch.
struct Place {
  __device__ Place(const GridShape& grid, const RowRange& patches) {
    const unsigned patch = patches.first + blockIdx.x;
    const unsigned line = patch / static_cast<unsigned>(grid.cols);
    frame = line / static_cast<unsigned>(grid.rows);
    row = line - frame * grid.rows;
    col = patch - line * grid.cols;
  }

  int frame;
  int row;
  int col;
};

__global__ void __launch_bounds__(kMostThreads)
    CutPatchesKernel(const __grid_constant__ CutPatches params) {
  const Place place(params.grid, params.patches);
  const int side = static_cast<int>(params.spec.patch_size);
  const Index pitch = params.grid.cols * side * 3;
  const std::uint8_t* corner =
      params.pixels + ((place.frame * params.grid.rows + place.row) * pitch + place.col * 3) * side;
  WaitForPrevious();
  for (int i = threadIdx.x; i < side * side; i += blockDim.x) {
    const std::uint8_t* pixel = corner + i / side * pitch + i % side * 3;
#pragma unroll
    for (int colour = 0; colour < 3; ++colour) {
      const float centred = fmaf(pixel[colour], 1.0F / 255, -params.spec.mean[colour]);
      Store(BlockRow(params.out), colour * side * side + i,
            __fdividef(centred, params.spec.deviation[colour]));
    }
  }
}

// The four entries of an axis of the table that make entry `i` of `to`.
class Taps {
 public:
  __device__ Taps(Interpolation interpolation, int i, int from, int to)
      : cubic_(interpolation == Interpolation::kBicubic), last_(from - 1) {
    // One more than the place that is sampled, in whole numbers, so that nothing is rounded yet.
    // Before the first entry, linear taps both clamp to it.
    const Index steps = Index{2 * i + 1} * from + to;
    first_ = static_cast<int>(steps / (2 * to)) - 2;
    fraction_ = __fdividef(static_cast<float>(steps % (2 * to)), static_cast<float>(2 * to));
  }

  __device__ int Entry(int tap) const { return min(max(first_ + tap, 0), last_); }

  __device__ float Weight(int tap) const {
    constexpr float kA = -0.75F;
    const float x = fabsf(fraction_ + static_cast<float>(1 - tap));
    if (!cubic_) return fmaxf(1 - x, 0);
    return x < 1 ? ((kA + 2) * x - (kA + 3)) * x * x + 1 : kA * (x - 1) * (x - 2) * (x - 2);
  }

 private:
  bool cubic_;
  int last_;
  int first_;
  float fraction_;
};

__global__ void __launch_bounds__(kMostThreads)
    EmbedPlacesKernel(const __grid_constant__ EmbedPlaces params) {
  const VisionSpec& spec = params.spec;
  const Place place(params.grid, params.patches);
  const Taps down(spec.interpolation, place.row, spec.table_rows, params.grid.rows);
  const Taps across(spec.interpolation, place.col, spec.table_cols, params.grid.cols);
  const int cols = static_cast<int>(spec.width);
  const auto time = [&](int col) {
    if (params.grid.frames == 1 || col >= cols) return 0.0F;
    const Turns turns = params.times + Index{place.frame} * (cols / 2);
    return col < cols / 2 ? turns[col].y : turns[col - cols / 2].x;
  };
  WaitForPrevious();
  for (int col = 4 * threadIdx.x; col < cols; col += 4 * blockDim.x) {
    float4 sum =
        AddBias({time(col), time(col + 1), time(col + 2), time(col + 3)}, params.bias, col / 4);
#pragma unroll 1
    for (int i = 0; i < 4; ++i) {
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const std::uint8_t* entry =
            params.table.Row(down.Entry(i) * spec.table_cols + across.Entry(j));
        sum = AddScaled(sum, down.Weight(i) * across.Weight(j),
                        LoadFloats(entry, params.table.encoding, col));
      }
    }
    StoreQuad(FloatRow(params.out, blockIdx.x, cols), col, cols, sum);
  }
}

// Here a block is one warp. It reads its row up to three times, but from memory only once.
__global__ void __launch_bounds__(kWarp)
    NormalizeRowsKernel(const __grid_constant__ NormalizeRows params) {
  const Normalizer& norm = params.norm;
  const OctetRow x(FloatRow(params.x, blockIdx.x, params.cols), params.cols);
  const OctetRow out(BlockRow(params.out), params.cols);
  const float share = __fdividef(1, static_cast<float>(params.cols));
  WaitForPrevious();
  if (norm.gain.empty()) return x.ForEach([&](unsigned i, const auto& v) { out.Write(i, v); });

  float sum = 0;
  if (norm.centres) {
    x.ForEach([&](unsigned /*i*/, const auto& v) {
      sum += ((v[0] + v[1]) + (v[2] + v[3])) + ((v[4] + v[5]) + (v[6] + v[7]));
    });
  }
  const float mean = WarpSum(sum) * share;
  float squares = 0;
  const auto add_squares = [&](unsigned /*i*/, const auto& v) {
#pragma unroll
    for (const float value : v) squares = fmaf(value - mean, value - mean, squares);
  };
  x.ForEach(add_squares, /*filler=*/mean);
  const float scale = rsqrtf(WarpSum(squares) * share + norm.epsilon);
  x.ForEach([&](unsigned i, float(&v)[8]) {
    float gains[8];
    LoadOctet(norm.gain.data, norm.gain.encoding, i, gains);
#pragma unroll
    for (int j = 0; j < 8; ++j) v[j] = (v[j] - mean) * scale * gains[j];
    AddBias(v, norm.bias, i);
    out.Write(i, v);
  });
}

// (1 + tanh(u)) / 2 is 1 / (1 + e^(-2u)).
__device__ float TanhGelu(float x) {
  constexpr float kSlope = -2 * 0.7978845608F * kLog2E;  // That number is sqrt(2 / pi).
  return __fdividef(x, 1 + PowerOfTwo(x * fmaf(x * x, 0.044715F * kSlope, kSlope)));
}

__device__ float ErfGelu(float x) { return x / 2 * (1 + erff(x * 0.70710678F)); }

__global__ void __launch_bounds__(kMostThreads)
    FinishRowsKernel(const __grid_constant__ FinishRows params) {
  const OctetRow x(BlockRow(params.x), params.cols);
  WaitForPrevious();
  x.ForEach([&](unsigned i, float(&v)[8]) {
    AddBias(v, params.bias, i);
    if (params.gelu == Gelu::kTanh) {
#pragma unroll
      for (float& value : v) value = TanhGelu(value);
    } else if (params.gelu == Gelu::kErf) {
#pragma unroll
      for (float& value : v) value = ErfGelu(value);
    }
    x.Write(i, v);
  });
}

// Here a thread takes the same quad of a query, a key and a value. A Quad is four floats, or bf16.
template <typename Quad>
__global__ void __launch_bounds__(kMostThreads)
    ScatterHeadsKernel(const __grid_constant__ ScatterHeads params) {
  constexpr bool kRounded = std::is_same_v<Quad, uint2>;
  const PatchHeads& out = params.out;
  const Place place(params.grid, params.patches);
  const unsigned quads = out.head_dim / 4;
  const unsigned part_quads = out.heads * quads;
  const auto* from = static_cast<const Quad*>(BlockRow(params.qkv).data);
  auto* to = static_cast<Quad*>(out.Row(0, 0, params.patches.first + blockIdx.x).data);
  const auto turn = [&](unsigned pair) {
    const bool by_row = params.axes_alternate ? pair % 2 != 0 : pair >= quads;
    const unsigned i = params.axes_alternate ? pair / 2 : by_row ? pair - quads : pair;
    return params.turns[(by_row ? place.row : place.col) * quads + i];
  };
  WaitForPrevious();
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < part_quads; i += blockDim.x) {
    const Quad parts[] = {from[i], from[part_quads + i], from[2 * part_quads + i]};
    const unsigned head = i / quads;
    const unsigned quad = i - head * quads;
    const float2 a = turn(2 * quad);
    const float2 b = turn(2 * quad + 1);
#pragma unroll
    for (unsigned part = 0; part < 3; ++part) {
      float4 v;
      if constexpr (kRounded) {
        v = UnpackBf16(parts[part]);
      } else {
        v = parts[part];
      }
      v = AddBias(v, params.bias, part * part_quads + i);
      if (part != PatchHeads::kValues) {
        v = {v.x * a.x - v.y * a.y, v.x * a.y + v.y * a.x, v.z * b.x - v.w * b.y,
             v.z * b.y + v.w * b.x};
      }
      Quad& target = to[(part * out.heads + head) * (out.all.head_stride >> 2) + quad];
      if constexpr (kRounded) {
        target = PackBf16(v);
      } else {
        target = v;
      }
    }
  }
}

// Here a row is one patch of a token.
__global__ void __launch_bounds__(kMostThreads)
    MergeSquaresKernel(const __grid_constant__ MergeSquares params) {
  constexpr unsigned kSide = kMergeSide;
  const GridShape& grid = params.grid;
  const int cols = params.width;
  const unsigned token = params.args.tokens.first + blockIdx.x / (kSide * kSide);
  const unsigned across = static_cast<unsigned>(grid.cols) / kSide;
  const Index patch = (token / across * kSide + blockIdx.x / kSide % kSide) * grid.cols +
                      token % across * kSide + blockIdx.x % kSide;
  const float share = __fdividef(1, static_cast<float>(grid.frames));
  WaitForPrevious();
  for (int col = 4 * threadIdx.x; col < cols; col += 4 * blockDim.x) {
    float4 mean{};
#pragma unroll 1
    for (Index at = patch; at < grid.patches(); at += grid.rows * grid.cols) {
      mean = AddScaled(mean, share, LoadQuad(FloatRow(params.args.x, at, cols), col, cols));
    }
    StoreQuad(FloatRow(params.args.out, blockIdx.x, cols), col, cols, mean);
  }
}

}  // namespace

void Launch(Stream& stream, const CutPatches& params) {
  stream.Launch(CutPatchesKernel, RowShape(params.patches.count, params.spec.patch_values()),
                params);
}

void Launch(Stream& stream, const EmbedPlaces& params) {
  stream.Launch(EmbedPlacesKernel, RowShape(params.patches.count, params.spec.width), params);
}

void Launch(Stream& stream, const NormalizeRows& params) {
  stream.Launch(NormalizeRowsKernel, {dim3(params.rows), kWarp}, params);
}

void Launch(Stream& stream, const FinishRows& params) {
  stream.Launch(FinishRowsKernel, RowShape(params.rows, params.cols), params);
}

void Launch(Stream& stream, const ScatterHeads& params) {
  const Index width = Index{params.out.heads} * params.out.head_dim;
  stream.Launch(
      params.qkv.element == Element::kF32 ? ScatterHeadsKernel<float4> : ScatterHeadsKernel<uint2>,
      RowShape(params.patches.count, width, 12), params);
}

void Launch(Stream& stream, const MergeSquares& params) {
  stream.Launch(MergeSquaresKernel,
                RowShape(params.args.tokens.count * kMergedPatches, params.width, 4), params);
}

}  // namespace kimi::cuda
