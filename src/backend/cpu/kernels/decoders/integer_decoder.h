// What an integer encoding provides to the shared kernels.
//
// A decoder reads one stripe: 256 weights of a row, or fewer whole blocks at the row's end. Each
// weight is scale * (code - kZero) - min, with a scale and a min for every group of columns. Beside
// the constants of its IntegerDecoder base, a decoder has:
//
//   template <int kChunk> Bytes Codes() const;   a vector of codes, from column 16 * kChunk
//   Factors<kGroup> Scales() const;
#pragma once

#include "backend/cpu/kernels.h"
#include "backend/cpu/kernels/simd.h"
#include "encoding/matrix.h"

namespace kimi::cpu::KIMI_ISA {

inline constexpr int kStripeUnits = kStripeCols / kUnitCols;

template <int kGroup>
struct Factors {
  static constexpr int kEights = kStripeCols / kGroup / 8;
  Floats8 scale[kEights];
  Floats8 min[kEights];  // Only if the format has them.
};

// All that a product needs to know of an encoding once its weights are unpacked.
struct CodeFormat {
  int bits;
  int group;  // 16 or 32 columns.
  int zero;
  bool has_min;
};

template <Encoding kEncoding, CodeFormat kCodes, Index kColsInBlock, Index kBytesInBlock>
struct IntegerDecoder {
  static constexpr CodeFormat kFormat = kCodes;
  static constexpr int kGroup = kFormat.group;
  static constexpr Index kStripeBytes = kStripeCols / kColsInBlock * kBytesInBlock;
  static constexpr bool kHasShortStripes = kColsInBlock < kStripeCols;

  // Half a group's products must fit in 16 bits; see avx2/simd.h.
  static_assert(kFormat.bits == 8 ||
                (kFormat.zero > 0 ? kFormat.zero : 1 << kFormat.bits) * kGroup / 2 * 127 < 1 << 15);

  static bool Accepts(const Matrix& matrix) { return matrix.encoding == kEncoding; }

  // The block of 32 that holds a unit. Past the end of a short stripe it is the last one again, so
  // that nothing outside the row is read.
  KIMI_INLINE const std::uint8_t* Block(int unit) const {
    return data + Min(unit, units - 1) * kBytesInBlock;
  }

  // The binary16 values at the start of each block of 32.
  KIMI_INLINE Floats8 BlockScales() const {
    Halves8 bits{};
    Unroll<8>([&](auto unit)
                  KIMI_INLINE_LAMBDA { bits[unit()] = Load<std::uint16_t>(Block(unit)); });
    return WidenF16(bits);
  }

  KIMI_INLINE float Half(Index offset) const {
    return WidenF16(Load<std::uint16_t>(data + offset));
  }

  const std::uint8_t* data;        // The stripe's first block.
  const std::uint8_t* row_scales;  // The row's separate scales, if the encoding has them.
  Index stripe;
  int units;
};

// Takes kBits bits from each byte and leaves them at bit kTo. They are at bit kFrom in the vector's
// first unit, and kStep higher in a second one.
template <int kBits, int kFrom, int kStep, int kTo = 0>
KIMI_INLINE Bytes Field(Bytes v) {
  return ShiftUnits<kFrom - kTo, kStep>(v) & static_cast<std::uint8_t>(((1 << kBits) - 1) << kTo);
}

// Calls body(decoder) for each stripe of columns [first_col, first_col + count) of a row.
template <typename Decoder, typename Body>
KIMI_INLINE void ForEachStripe(const Matrix& matrix, Index row, Index first_col, Index count,
                               const Body& body) {
  const std::uint8_t* data = matrix.Row(row);
  const std::uint8_t* scales = matrix.scales.data + row * matrix.scales.row_bytes;
  const auto visit = [&](Index stripe, int units) KIMI_INLINE_LAMBDA {
    body(Decoder{{data + stripe * Decoder::kStripeBytes, scales, stripe, units}});
  };
  const Index whole = (first_col + count) / kStripeCols;
  for (Index stripe = first_col / kStripeCols; stripe < whole; ++stripe)
    visit(stripe, kStripeUnits);
  if constexpr (Decoder::kHasShortStripes) {
    if (count % kStripeCols > 0) visit(whole, static_cast<int>(count % kStripeCols / kUnitCols));
  }
}

// Calls body(chunk, codes) for each vector of a stripe. The chunk is a compile-time constant.
template <typename Decoder, typename Body>
KIMI_INLINE void ForEachVector(const Decoder& decoder, const Body& body) {
  Unroll<16 / kChunks>([&](auto i) KIMI_INLINE_LAMBDA {
    constexpr int kChunk = decltype(i)::value * kChunks;
    if (kChunk / 2 < decoder.units) {
      body(std::integral_constant<int, kChunk>{}, decoder.template Codes<kChunk>());
    }
  });
}

}  // namespace kimi::cpu::KIMI_ISA
