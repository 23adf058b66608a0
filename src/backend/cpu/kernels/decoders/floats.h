// Decoders for encodings whose values are floats.
//
// A decoder reads a span of at most 128 columns of a row, two vectors at a time. kBytes is the size
// of one value.
#pragma once

#include "backend/cpu/kernels/simd.h"
#include "encoding/matrix.h"

namespace kimi::cpu::KIMI_ISA {

inline constexpr Index kSpanCols = 128;
inline constexpr Index kPairCols = 2 * kLanes;

template <Encoding kEncoding, Index kValueBytes>
struct FloatDecoder {
  static constexpr Index kBytes = kValueBytes;
  static bool Accepts(const Matrix& matrix) { return matrix.encoding == kEncoding; }

  const std::uint8_t* data;        // The span's first value.
  const std::uint8_t* row_scales;  // The row's scales, if the encoding has them.
  Index span;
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

// FP8 as Moonshot publishes it: an F32 scale for every 128 columns.
struct Fp8Decoder : FloatDecoder<Encoding::kFp8, 1> {
  static bool Accepts(const Matrix& matrix) {
    return matrix.encoding == Encoding::kFp8 && matrix.scales.tile_cols == kSpanCols &&
           matrix.scales.encoding == Encoding::kF32;
  }

  KIMI_INLINE FloatPair Values(Index col) const {
    // Shifted into a binary16, a value is 2^8 too small and has a copy of its sign in bit 14. That
    // bit is cleared, except in a NaN, where the carry out of seven ones sets it.
    const Halves shifted = LoadBytesAsHalves(data + col) << 7;
    const FloatPair values = F16ToPair(shifted ^ ((shifted + 0x80) & 0x4000));
    const float scale = Load<float>(row_scales + 4 * span) * 256;
    return {values.first * scale, values.second * scale};
  }
};

// Calls body(column, values) for each whole pair of vectors in columns
// [first_col, first_col + count) of a row, and returns the first column that is left.
template <typename Decoder, typename Body>
KIMI_INLINE Index ForEachPair(const Matrix& matrix, Index row, Index first_col, Index count,
                              const Body& body) {
  const std::uint8_t* data = matrix.Row(row);
  const std::uint8_t* scales = matrix.scales.Row(row);
  const Index end = first_col + count / kPairCols * kPairCols;
  for (Index col = first_col; col < end; col += kSpanCols) {
    const Decoder decoder{{data + col * Decoder::kBytes, scales, col / kSpanCols}};
    Prefetch<kSpanCols * Decoder::kBytes, 3>(decoder.data, kPrefetchBytes);
    const Index cols = Min(kSpanCols, end - col);
    for (Index i = 0; i < cols; i += kPairCols) body(col + i, decoder.Values(i));
  }
  return end;
}

}  // namespace kimi::cpu::KIMI_ISA
