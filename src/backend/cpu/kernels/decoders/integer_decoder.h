// What an integer encoding provides to the shared kernels.
//
// A decoder reads one stripe: 256 weights of a row, or fewer whole blocks at the row's end. It
// derives from UnitDecoder or StripeDecoder, and has:
//
//   template <int kChunk> Bytes Codes() const;   a vector of codes, from column 16 * kChunk
//   Scales() const;                              a Floats8 or a StripeFactors, as its base says
#pragma once

#include "backend/cpu/kernels/prefetch.h"
#include "backend/cpu/kernels/simd.h"
#include "encoding/matrix.h"

namespace kimi::cpu::KIMI_ISA {

inline constexpr int kStripeUnits = kStripeCols / kUnitCols;

// All that a product needs to know of an encoding once its weights are unpacked.
struct CodeFormat {
  Form form;  // Of the activations.
  int bits;
  int group;  // The columns that share a scale: 16 or 32.
  int zero;
  bool has_min;
};

template <Form kForm>
using CodesFor = std::conditional_t<kForm == Form::kInt8Units, UnitCodes, StripeCodes>;

template <Encoding kEncoding, CodeFormat kCodes, Index kBytes>
struct IntegerDecoder {
  static constexpr CodeFormat kFormat = kCodes;
  static constexpr Index kStripeBytes = kBytes;
  static_assert(kFormat.zero % CodesFor<kFormat.form>::kZero == 0);

  // Half a group's products must fit in 16 bits; see avx2/simd.h.
  static_assert(kFormat.bits == 8 ||
                (kFormat.zero > 0 ? kFormat.zero : 1 << kFormat.bits) * kFormat.group / 2 * 127 <
                    1 << 15);

  static bool Accepts(const Matrix& matrix) { return matrix.encoding == kEncoding; }

  const std::uint8_t* data;        // The stripe's first block.
  const std::uint8_t* row_scales;  // The row's separate scales, if the encoding has them.
  Index stripe;
  int units;
};

// For blocks of 32, where a weight is Scales()[unit] * (code - kZero).
template <Encoding kEncoding, int kBits, int kZero, Index kBlockBytes>
struct UnitDecoder
    : IntegerDecoder<kEncoding, CodeFormat{Form::kInt8Units, kBits, 32, kZero, false},
                     kStripeUnits * kBlockBytes> {
  // Past the end of a short stripe this is the last block again, so that nothing outside the row is
  // read.
  KIMI_INLINE const std::uint8_t* Block(int unit) const {
    return this->data + Min(unit, this->units - 1) * kBlockBytes;
  }

  // The binary16 values at the start of each block.
  KIMI_INLINE Floats8 BlockScales() const {
    return WidenF16(GatherHalves([&](int unit) KIMI_INLINE_LAMBDA { return Block(unit); }));
  }
};

// The floats are the same in every lane. With groups of 32, the last eight scales and mins are
// zero.
struct StripeFactors {
  Floats scale;
  Shorts16 scales;
  Floats min = Floats{};
  Shorts16 mins = Shorts16{};
};

// For blocks of 256, where a weight is scale * scales[group] * (code - kZero) - min * mins[group].
template <Encoding kEncoding, int kBits, int kGroup, int kZero, bool kHasMin, Index kBlockBytes>
struct StripeDecoder
    : IntegerDecoder<kEncoding, CodeFormat{Form::kInt8Stripes, kBits, kGroup, kZero, kHasMin},
                     kBlockBytes> {
  static_assert(kBits < 8 && (kZero == 0 || kGroup == 16));

  KIMI_INLINE Floats Half(Index offset) const {
    return SplatF16(Load<std::uint16_t>(this->data + offset));
  }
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
  if constexpr (Decoder::kFormat.form == Form::kInt8Units) {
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
