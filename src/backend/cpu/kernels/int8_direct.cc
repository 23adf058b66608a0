// Integer weights times a few int8 inputs, straight from the stored blocks: the decode path.
// Work:     one weight row after another, so that memory is read as a single prefetched stream.
//           Columns lie across the lanes, and all inputs share each unpacked vector.
// Numerics: integer products are exact and scaled in float32. Zero points and mins are taken off
//           once a group, through the activations' sums.
#include "backend/cpu/kernels/decoders/decoders.h"
#include "backend/cpu/kernels/entry_points.h"
#include "backend/cpu/kernels/int8_terms.h"

namespace kimi::cpu::KIMI_ISA {
namespace {

template <typename Decoder, int kInputs>
class RowDots {
 public:
  KIMI_INLINE void Add(const Decoder& decoder, const Int8Stripe* const (&inputs)[kInputs]) {
    const Factors<kGroup> factors = decoder.Scales();
    alignas(64) float scales[kInputs][kStripeCols / kGroup];
    Unroll<Factors<kGroup>::kEights>([&](Index eight) KIMI_INLINE_LAMBDA {
      Unroll<kInputs>([&](auto i) KIMI_INLINE_LAMBDA {
        const GroupTerms<kGroup>& terms = TermsOf<kGroup>(inputs[i][decoder.stripe]);
        const auto sums = Load<Floats8>(terms.sum + 8 * eight);
        Store(scales[i] + 8 * eight, factors.scale[eight] * Load<Floats8>(terms.scale + 8 * eight));
        if constexpr (kFormat.zero != 0) zeros_[i] += factors.scale[eight] * sums;
        if constexpr (kFormat.has_min) mins_[i] += factors.min[eight] * sums;
      });
    });
    // From memory a broadcast is only a load; from a register it would compete with the products.
    asm("" : "+m"(scales));

    ForEachVector(decoder, [&](auto chunk, Bytes weights) KIMI_INLINE_LAMBDA {
      constexpr int kChunk = decltype(chunk)::value;
      Unroll<kInputs>([&](auto i) KIMI_INLINE_LAMBDA {
        const auto codes = Load<Bytes>(inputs[i][decoder.stripe].codes + Index{16} * kChunk);
        const Ints dots = DotTotal<kFormat.bits>(DotStep<kFormat.bits>(Ints{}, weights, codes));
        sums_[i][kChunk / kChunks % kChains] += ToFloats(dots) * Spread<kGroup, kChunk>(scales[i]);
      });
    });
  }

  KIMI_INLINE float Total(int i) const {
    Floats sum = sums_[i][0];
    if constexpr (kChains == 2) sum += sums_[i][1];
    if constexpr (kFormat.zero == 0 && !kFormat.has_min) return Sum(sum);
    return Sum(sum) - Sum(zeros_[i] * float{kFormat.zero} + mins_[i]);
  }

 private:
  static constexpr CodeFormat kFormat = Decoder::kFormat;
  static constexpr int kGroup = kFormat.group;
  static constexpr int kChains = kInputs == 1 ? 2 : 1;  // Hides the latency of the additions.

  Floats sums_[kInputs][kChains] = {};
  Floats8 zeros_[kInputs] = {};
  Floats8 mins_[kInputs] = {};
};

template <typename Decoder, int kInputs>
__attribute__((noinline)) void MultiplyRows(const Product& product) {
  const Matrix& weights = product.weights;
  const Int8Stripe* inputs[kInputs];
  for (int i = 0; i < kInputs; ++i) inputs[i] = product.inputs.Row<Int8Stripe>(i);

  for (Index row = 0; row < product.rows; ++row) {
    RowDots<Decoder, kInputs> dots;
    ForEachStripe<Decoder>(weights, product.first_row + row, 0, weights.cols,
                           [&](const Decoder& decoder) KIMI_INLINE_LAMBDA {
                             Prefetch<Decoder::kStripeBytes, 3>(decoder.data, kPrefetchBytes);
                             dots.Add(decoder, inputs);
                           });
    Unroll<kInputs>([&](auto i)
                        KIMI_INLINE_LAMBDA { product.tile[i * kTileCols + row] = dots.Total(i); });
  }
}

}  // namespace

void MultiplyInt8Direct(const Product& product) {
  IntegerDecoders::Visit(product.weights, [&]<typename Decoder>(std::type_identity<Decoder>) {
    WithConstant<kMostDirectIntInputs>(product.inputs.count, [&](auto inputs) {
      MultiplyRows<Decoder, decltype(inputs)::value>(product);
    });
  });
}

}  // namespace kimi::cpu::KIMI_ISA
