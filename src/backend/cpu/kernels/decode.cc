// Weights of any encoding as float32, for embeddings and for products on float inputs.
#include "backend/cpu/kernels/decoders/decoders.h"
#include "backend/cpu/kernels/entry_points.h"

namespace kimi::cpu::KIMI_ISA {
namespace {

template <typename Decoder>
KIMI_INLINE void DecodeStripe(const Decoder& decoder, float* out) {
  constexpr CodeFormat kFormat = Decoder::kFormat;
  // Signed codes are made unsigned, like all others.
  constexpr std::uint8_t kFlip = kFormat.bits == 8 && kSignedByteCodes ? 128 : 0;
  Prefetch<Decoder::kStripeBytes, 3>(decoder.data, kPrefetchBytes);

  alignas(64) std::uint8_t codes[kStripeCols];
  ForEachVector(decoder, [&](Index chunk, Bytes vector)
                             KIMI_INLINE_LAMBDA { Store(codes + 16 * chunk, vector ^ kFlip); });
  const Factors<kFormat.group> factors = decoder.Scales();
  for (Index group = 0; group < decoder.units * kUnitCols / kFormat.group; ++group) {
    Unroll<kFormat.group / kLanes>([&](Index i) KIMI_INLINE_LAMBDA {
      const Index col = group * kFormat.group + i * kLanes;
      Floats values = ToFloats(LoadBytesAsInts(codes + col) - (kFormat.zero + kFlip)) *
                      factors.scale[group / 8][group % 8];
      if constexpr (kFormat.has_min) values -= factors.min[group / 8][group % 8];
      Store(out + col, values);
    });
  }
}

}  // namespace

void DecodeFloats(const Matrix& matrix, Index row, Index first_col, Index count, float* out) {
  const Index end = first_col + count;
  Index done = first_col;
  FloatDecoders::Visit(matrix, [&]<typename Decoder>(std::type_identity<Decoder>) {
    done = ForEachPair<Decoder>(matrix, row, first_col, count,
                                [=](Index col, FloatPair values) KIMI_INLINE_LAMBDA {
                                  Store(out + (col - first_col), values.first);
                                  Store(out + (col - first_col) + kLanes, values.second);
                                });
  });
  IntegerDecoders::Visit(matrix, [&]<typename Decoder>(std::type_identity<Decoder>) {
    ForEachStripe<Decoder>(
        matrix, row, first_col, count, [=](const Decoder& decoder) KIMI_INLINE_LAMBDA {
          DecodeStripe(decoder, out + (decoder.stripe * kStripeCols - first_col));
        });
    done = end;
  });
  if (done < end) Decode(matrix, row, done, {out + (done - first_col), out + count});
}

}  // namespace kimi::cpu::KIMI_ISA
