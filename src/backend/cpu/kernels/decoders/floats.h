// Decoders for encodings whose values are floats.
//
// A decoder reads a span of at most 128 columns of a row, two vectors at a time. A weight is one of
// its Values() times its Scale(). kBytes is the size of one value.
#pragma once

#include "backend/cpu/kernels/prefetch.h"
#include "backend/cpu/kernels/simd.h"
#include "encoding/matrix.h"

namespace kimi::cpu::KIMI_ISA {

inline constexpr Index kSpanCols = 128;

template <Encoding kEncoding, Index kValueBytes>
struct FloatDecoder {
  static constexpr Index kBytes = kValueBytes;
  static bool Accepts(const Matrix& matrix) { return matrix.encoding == kEncoding; }
  KIMI_INLINE static float Scale() { return 1; }

  const std::uint8_t* data;  // The span's first value.
  const ScaleGrid& grid;
  const std::uint8_t* row_scales;  // The row's scales, if the encoding has them.
  Index span;
  Index cols;  // A multiple of kPanelCols.
};

struct F32Decoder : FloatDecoder<Encoding::kF32, 4> {
  KIMI_INLINE FloatPair Values(Index col) const {
    return {Load<Floats>(data + 4 * col), Load<Floats>(data + 4 * (col + kLanes))};
  }
};

struct F16Decoder : FloatDecoder<Encoding::kF16, 2> {
  KIMI_INLINE FloatPair Values(Index col) const { return F16ToPair(Load<Halves>(data + 2 * col)); }
};

struct Bf16Decoder : FloatDecoder<Encoding::kBf16, 2> {
  KIMI_INLINE FloatPair Values(Index col) const {
    return {LoadBf16(data + 2 * col), LoadBf16(data + 2 * (col + kLanes))};
  }
};

// FP8 as it is published: an F32 or BF16 scale for every 128 columns, or one for whole rows.
struct Fp8Decoder : FloatDecoder<Encoding::kFp8, 1> {
  static bool Accepts(const Matrix& matrix) {
    const ScaleGrid& grid = matrix.scales;
    return matrix.encoding == Encoding::kFp8 &&
           (grid.tile_cols == kSpanCols || grid.tile_cols >= matrix.cols) &&
           (grid.type == ScaleType::kF32 || grid.type == ScaleType::kBf16);
  }

  KIMI_INLINE FloatPair Values(Index col) const {
    return F16ToPair(E4m3AsF16(LoadBytesAsHalves(data + col)));
  }

  KIMI_INLINE float Scale() const {
    const Index tile = grid.tile_cols == kSpanCols ? span : 0;
    return kE4m3InF16 * (grid.type == ScaleType::kF32
                             ? Load<float>(row_scales + 4 * tile)
                             : Bf16ToFloat(Load<std::uint16_t>(row_scales + 2 * tile)));
  }
};

// Calls body(decoder) for each span of columns [first_col, first_col + count) of a row, as far as
// they fill pairs of vectors, and prefetches `lead` bytes ahead. Returns the first column that is
// left.
template <typename Decoder, typename Body>
KIMI_INLINE Index ForEachSpan(const Matrix& matrix, Index row, Index first_col, Index count,
                              Index lead, const Body& body) {
  const std::uint8_t* data = matrix.Row(row);
  const ScaleGrid grid = matrix.scales;  // Stores cannot change a copy.
  const std::uint8_t* scales = grid.Row(row);
  const auto visit = [&](Index span, Index cols) KIMI_INLINE_LAMBDA {
    const std::uint8_t* start = data + span * kSpanCols * Decoder::kBytes;
    Prefetch<kSpanCols * Decoder::kBytes>(AddressOf(start) + lead);
    body(Decoder{{start, grid, scales, span, cols}});
  };
  const Index end = first_col + count / kPanelCols * kPanelCols;
  for (Index span = first_col / kSpanCols; span < end / kSpanCols; ++span) visit(span, kSpanCols);
  if (end % kSpanCols > 0) visit(end / kSpanCols, end % kSpanCols);
  return end;
}

// Calls body(column of the row, values) for each pair of vectors of a span.
template <typename Decoder, typename Body>
KIMI_INLINE void ForEachPair(const Decoder& decoder, const Body& body) {
#pragma GCC unroll 8
  for (Index col = 0; col < decoder.cols; col += kPanelCols) {
    body(decoder.span * kSpanCols + col, decoder.Values(col));
  }
}

}  // namespace kimi::cpu::KIMI_ISA
