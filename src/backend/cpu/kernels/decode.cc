// Weights of any encoding as float32, for embeddings and for products on float inputs.
#include "backend/cpu/kernels/decoders/decoders.h"
#include "backend/cpu/kernels/entry_points.h"

namespace kimi::cpu::KIMI_ISA {
namespace {

// The scale and the min of each group of a stripe.
struct GroupFactors {
  float scales[16];
  float mins[16];

  template <typename Decoder>
  KIMI_INLINE explicit GroupFactors(const Decoder& decoder) {
    const auto factors = decoder.Scales();
    if constexpr (Decoder::kFormat.integer_scales) {
      Unroll<2>([&](auto half) KIMI_INLINE_LAMBDA {
        Store(scales + 8 * half, ToFloats8(WidenShorts<half>(factors.scales)) * factors.scale[0]);
        Store(mins + 8 * half, ToFloats8(WidenShorts<half>(factors.mins)) * factors.min[0]);
      });
    } else {
      StoreScales(scales, factors);
      if constexpr (Decoder::kFormat.has_min) Store(mins, decoder.Mins());
    }
  }
};

template <typename Decoder>
KIMI_INLINE void DecodeStripe(const Decoder& decoder, float* out) {
  constexpr CodeFormat kFormat = Decoder::kFormat;
  // Signed codes are made unsigned, like all others.
  constexpr std::uint8_t kFlip = kFormat.range == Range::kEightBits && kSignedByteCodes ? 128 : 0;
  Prefetch<Decoder::kStripeBytes>(AddressOf(decoder.data) + kPrefetchBytes);

  alignas(64) std::uint8_t codes[kStripeCols];
  ForEachVector(decoder, [&](Index chunk, Bytes vector)
                             KIMI_INLINE_LAMBDA { Store(codes + 16 * chunk, vector ^ kFlip); });
  const GroupFactors factors(decoder);
  for (Index group = 0; group < decoder.units * kUnitCols / kFormat.group; ++group) {
    Unroll<kFormat.group / kLanes>([&](Index i) KIMI_INLINE_LAMBDA {
      const Index col = group * kFormat.group + i * kLanes;
      Floats values =
          ToFloats(LoadBytesAsInts(codes + col) - (kFormat.zero + kFlip)) * factors.scales[group];
      if constexpr (kFormat.has_min) values -= factors.mins[group];
      Store(out + col, values);
    });
  }
}

template <typename Decoder>
KIMI_INLINE void DecodeSpan(const Decoder& decoder, Index first_col, float* out) {
  const float scale = decoder.Scale();
  ForEachPair(decoder, [&](Index col, FloatPair values) KIMI_INLINE_LAMBDA {
    Store(out + (col - first_col), values.first * scale);
    Store(out + (col - first_col) + kLanes, values.second * scale);
  });
}

}  // namespace

void DecodeFloats(const Matrix& matrix, Index row, Index first_col, Index count, float* out) {
  const Index end = first_col + count;
  Index done = first_col;
  FloatDecoders::Visit(matrix, [&]<typename Decoder>(std::type_identity<Decoder>) {
    done = ForEachSpan<Decoder>(matrix, row, first_col, count, kPrefetchBytes,
                                [=](const Decoder& decoder)
                                    KIMI_INLINE_LAMBDA { DecodeSpan(decoder, first_col, out); });
  });
  IntegerDecoders::Visit(matrix, [&]<typename Decoder>(std::type_identity<Decoder>) {
    if constexpr (Decoder::kIsExact) {
      typename Decoder::Prepared prepared[kLanes];
      ForEachStripe<Decoder>(
          matrix, row, first_col, count, [&](Index /*stripe*/) { return prepared; },
          [&](const Decoder& decoder) KIMI_INLINE_LAMBDA {
            decoder.Prepare(prepared[0]);
            Decoder::Complete(prepared);
            DecodeStripe(decoder, out + (decoder.stripe * kStripeCols - first_col));
          });
      done = end;
    }
  });
  if (done < end) Decode(matrix, row, done, {out + (done - first_col), out + count});
}

void DecodeCacheRow(const CacheLayer& cache, Index slot, float* out) {
  const std::uint8_t* row = cache.Row(slot);
  if (cache.type == CacheType::kFp8) {
    const Fp8Row layout = cache.fp8();
    DecodeFloats(layout.Coded(row), 0, 0, layout.coded, out);
    if (layout.kept > 0) DecodeFloats(layout.Kept(row), 0, 0, layout.kept, out + layout.coded);
  } else {
    const Encoding encoding = cache.type == CacheType::kF32 ? Encoding::kF32 : Encoding::kBf16;
    DecodeFloats({.encoding = encoding, .rows = 1, .cols = cache.width, .data = row}, 0, 0,
                 cache.width, out);
  }
}

}  // namespace kimi::cpu::KIMI_ISA
