// What an integer encoding provides to the shared kernels.
//
// A decoder reads one stripe: 256 weights of a row, or fewer whole units at the row's end. It
// derives from one of the four bases below, and has:
//
//   template <int kChunk> Bytes Codes() const;   a vector of codes, from column 16 * kChunk
//   Scales() const;                              as its base says
//
// Work with a long latency is better done for many stripes before any is decoded. For that, a
// decoder overrides Prepared, Prepare() and perhaps Complete(), and later reads Ready(*this).
#pragma once

#include "backend/cpu/kernels/prefetch.h"
#include "backend/cpu/kernels/simd.h"
#include "encoding/matrix.h"

namespace kimi::cpu::KIMI_ISA {

inline constexpr int kStripeUnits = kStripeCols / kUnitCols;

// The zero of codes that fill a byte.
inline constexpr std::uint8_t kByteZero = kSignedByteCodes ? 0 : 128;

// Codes are at most `reach` from `zero`.
struct CodeSpan {
  int zero;
  int reach;
};
inline constexpr CodeSpan kWholeByte = {kByteZero, 128};

// All that a product needs to know of an encoding once its weights are unpacked.
struct CodeFormat {
  Form form;  // Of the activations.
  Range range;
  int group;  // The columns that share a scale.
  int zero;
  bool integer_scales;
  bool has_min;
};

constexpr CodeFormat FormatOf(CodeSpan span, int group, bool integer_scales, bool has_min) {
  // A running sum covers at most a unit. It starts with the zero taken off, unless groups are
  // longer.
  const int reach = group > kUnitCols ? span.zero + span.reach : span.reach;
  const int products = Min<int>(group, kUnitCols) / 2;
  const Range range = span.zero + span.reach > 127       ? Range::kEightBits
                      : reach * products * 127 < 1 << 15 ? Range::kNarrow
                                                         : Range::kSevenBits;
  const Form form = group == kUnitCols && !integer_scales ? Form::kInt8Units : Form::kInt8Stripes;
  return {form, range, group, span.zero, integer_scales, has_min};
}

template <Form kForm>
using CodesFor = std::conditional_t<kForm == Form::kInt8Units, UnitCodes, StripeCodes>;

// kBytes are those of a whole stripe.
template <Encoding kEncoding, CodeFormat kCodes, Index kBytes>
struct IntegerDecoder {
  static constexpr CodeFormat kFormat = kCodes;
  static constexpr Index kStripeBytes = kBytes;
  // A decoder may override these.
  static constexpr bool kMayBeShort = false;
  static constexpr bool kIsExact = true;  // Whether it gives the weights themselves.
  using Prepared = char;
  // Runs of 2 to this power stripes have the same.
  KIMI_INLINE static int SharingShift(const Matrix& /*stored*/) { return 0; }
  KIMI_INLINE void Prepare(Prepared& /*out*/) const {}
  // Goes on with kLanes results of Prepare() at once, of which some may be left over from before.
  KIMI_INLINE static void Complete(void* /*prepared*/) {}

  static_assert(kFormat.group > kUnitCols || kFormat.zero % CodesFor<kFormat.form>::kZero == 0);

  static bool Accepts(const Matrix& stored) { return stored.encoding == kEncoding; }

  // For units of equal size. Past the end of a short stripe this is the last one again, so that
  // nothing outside the row is read.
  KIMI_INLINE const std::uint8_t* Unit(int unit) const {
    return data + Min(unit, units - 1) * (kBytes / kStripeUnits);
  }
  // Unit() as a function, `offset` bytes further.
  KIMI_INLINE auto Units(Index offset = 0) const {
    return [this, offset](int unit) KIMI_INLINE_LAMBDA { return Unit(unit) + offset; };
  }

  // The stripe's separate scales, of which a whole one has a V. Zeros fill up a short one.
  template <typename V>
  KIMI_INLINE V SeparateScales() const {
    const std::uint8_t* at =
        matrix.scales.data + row * matrix.scales.row_bytes + stripe * sizeof(V);
    Prefetch<sizeof(V)>(AddressOf(at) + kPrefetchBytes / kBytes * Index{sizeof(V)});
    V scales{};
    std::memcpy(&scales, at, units * (sizeof(V) / kStripeUnits));
    return scales;
  }

  const std::uint8_t* data;  // The stripe's first byte.
  const Matrix& matrix;
  Index row;
  Index stripe;
  int units;
  const void* prepared;
};

template <typename Decoder>
KIMI_INLINE const typename Decoder::Prepared& Ready(const Decoder& decoder) {
  return *static_cast<const typename Decoder::Prepared*>(decoder.prepared);
}

// A weight is Scales()[unit] * (code - zero), less Mins()[unit] if it has that. Both are Floats8.
template <Encoding kEncoding, CodeSpan kSpan, Index kBytes, bool kHasMin = false>
using UnitDecoder = IntegerDecoder<kEncoding, FormatOf(kSpan, 32, false, kHasMin), kBytes>;

// The same with a scale for every 16 columns, in a HalfUnitScales.
template <Encoding kEncoding, CodeSpan kSpan, Index kBytes>
using HalfUnitDecoder = IntegerDecoder<kEncoding, FormatOf(kSpan, 16, false, false), kBytes>;

struct HalfUnitScales {
  Floats8 parts[2];
};

// The same with one float for the stripe.
template <Encoding kEncoding, CodeSpan kSpan, Index kBytes>
using StripeDecoder = IntegerDecoder<kEncoding, FormatOf(kSpan, 256, false, false), kBytes>;

// Stores the scales of any of these three as plain floats.
template <typename Scales>
KIMI_INLINE void StoreScales(void* out, const Scales& scales) {
  if constexpr (std::is_same_v<Scales, HalfUnitScales>) {
    Store(out, scales.parts[0]);
    Store(static_cast<float*>(out) + 8, scales.parts[1]);
  } else {
    Store(out, scales);
  }
}

// A weight is scale * scales[group] * (code - zero) - min * mins[group], from a TwoLevelScales.
template <Encoding kEncoding, CodeSpan kSpan, int kGroup, bool kHasMin, Index kBytes>
using TwoLevelDecoder = IntegerDecoder<kEncoding, FormatOf(kSpan, kGroup, true, kHasMin), kBytes>;

// The floats are the same in every lane. With groups of 32, the last eight scales and mins are
// zero.
struct TwoLevelScales {
  Floats scale;
  Shorts16 scales;
  Floats min = Floats{};
  Shorts16 mins = Shorts16{};
};

template <typename Decoder>
KIMI_INLINE Decoder DecoderAt(const Matrix& matrix, Index row, Index stripe, Index units,
                              const void* prepared) {
  return {{matrix.Row(row) + stripe * Decoder::kStripeBytes, matrix, row, stripe,
           static_cast<int>(units), prepared}};
}

// Calls body(decoder) for each stripe of columns [first_col, first_col + count) of a row.
// prepared(stripe) says where its Prepared is.
template <typename Decoder, typename Place, typename Body>
KIMI_INLINE void ForEachStripe(const Matrix& matrix, Index row, Index first_col, Index count,
                               const Place& prepared, const Body& body) {
  const auto visit = [&](Index stripe, Index units) KIMI_INLINE_LAMBDA {
    body(DecoderAt<Decoder>(matrix, row, stripe, units, prepared(stripe)));
  };
  const Index whole = (first_col + count) / kStripeCols;
  for (Index stripe = first_col / kStripeCols; stripe < whole; ++stripe)
    visit(stripe, kStripeUnits);
  if constexpr (Decoder::kMayBeShort) {
    if (count % kStripeCols > 0) visit(whole, count % kStripeCols / kUnitCols);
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
