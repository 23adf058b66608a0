// Integer weights times a few int8 inputs, straight from the stored blocks: the decode path.
// Work:     one weight row after another, so that memory is read as a single prefetched stream.
//           Columns lie across the lanes, and all inputs share each unpacked vector.
// Numerics: integer products are exact and scaled in float32. Zero points and mins are taken off
//           once a stripe, through the activations' sums.
#include "backend/cpu/kernels/decoders/decoders.h"
#include "backend/cpu/kernels/entry_points.h"

namespace kimi::cpu::KIMI_ISA {
namespace {

// One row's products with each input, for weights with a float scale for every unit.
template <typename Decoder, int kInputs>
class UnitDots {
 public:
  KIMI_INLINE void Add(const Decoder& decoder, const UnitCodes* const (&inputs)[kInputs]) {
    const Floats8 factors = decoder.Scales();
    alignas(32) float scales[kInputs][kStripeUnits];
    Unroll<kInputs>([&](auto i) KIMI_INLINE_LAMBDA {
      const UnitCodes& x = inputs[i][decoder.stripe];
      Store(scales[i], factors * Load<Floats8>(x.scales));
      if constexpr (kFormat.zero != 0) zeros_[i] += factors * Load<Floats8>(x.sums);
    });
    // From memory a broadcast is only a load; from a register it would compete with the products.
    asm("" : "+m"(scales));

    ForEachVector(decoder, [&](auto chunk, Bytes weights) KIMI_INLINE_LAMBDA {
      constexpr int kChunk = decltype(chunk)::value;
      Unroll<kInputs>([&](auto i) KIMI_INLINE_LAMBDA {
        const auto codes = Load<Bytes>(inputs[i][decoder.stripe].codes + Index{16} * kChunk);
        const Ints dots = DotTotal<kFormat.bits>(DotStep<kFormat.bits>(Ints{}, weights, codes));
        sums_[i][kChunk / kChunks % kChains] += ToFloats(dots) * SpreadUnits<kChunk>(scales[i]);
      });
    });
  }

  KIMI_INLINE float Total(int i) const {
    Floats sum = sums_[i][0];
    if constexpr (kChains == 2) sum += sums_[i][1];
    if constexpr (kFormat.zero == 0) return Sum(sum);
    return Sum(sum) - Sum(zeros_[i]) * float{kFormat.zero};
  }

 private:
  static constexpr CodeFormat kFormat = Decoder::kFormat;
  static constexpr int kChains = kInputs == 1 ? 2 : 1;  // Hides the latency of the additions.

  Floats sums_[kInputs][kChains] = {};
  Floats8 zeros_[kInputs] = {};
};

// The same for weights with integer scales, where a whole stripe is summed in integers.
template <typename Decoder, int kInputs>
class StripeDots {
 public:
  KIMI_INLINE void Add(const Decoder& decoder, const StripeCodes* const (&inputs)[kInputs]) {
    const StripeFactors factors = decoder.Scales();
    const auto group_sums = [&](int i) KIMI_INLINE_LAMBDA {
      return Load<Shorts16>(inputs[i][decoder.stripe].template Sums<kFormat.group>());
    };
    Ints dots[kInputs] = {};
    Unroll<kFormat.zero == 0 ? 0 : kInputs>([&](auto i) KIMI_INLINE_LAMBDA {
      dots[i] = DotShorts(factors.scales * std::int16_t{-kFormat.zero}, group_sums(i));
    });
    ForEachVector(decoder, [&](auto chunk, Bytes weights) KIMI_INLINE_LAMBDA {
      constexpr int kChunk = decltype(chunk)::value;
      Unroll<kInputs>([&](auto i) KIMI_INLINE_LAMBDA {
        const auto codes = Load<Bytes>(inputs[i][decoder.stripe].codes + Index{16} * kChunk);
        dots[i] = DotScaled<kFormat.group, kChunk>(dots[i], weights, codes, factors.scales);
        Pin(dots[i]);
      });
    });
    Unroll<kInputs>([&](auto i) KIMI_INLINE_LAMBDA {
      Floats sum = ToFloats(dots[i]) * factors.scale;
      if constexpr (kFormat.has_min) {
        sum -= ToFloats(DotShorts(factors.mins, group_sums(i))) * factors.min;
      }
      sums_[i] += sum * inputs[i][decoder.stripe].scale;
    });
  }

  KIMI_INLINE float Total(int i) const { return Sum(sums_[i]); }

 private:
  static constexpr CodeFormat kFormat = Decoder::kFormat;
  Floats sums_[kInputs] = {};
};

template <typename Decoder, int kInputs>
__attribute__((noinline)) void MultiplyRows(const Product& product) {
  using Codes = CodesFor<Decoder::kFormat.form>;
  using Dots = std::conditional_t<std::is_same_v<Codes, UnitCodes>, UnitDots<Decoder, kInputs>,
                                  StripeDots<Decoder, kInputs>>;
  const Matrix& weights = product.weights;
  const Codes* inputs[kInputs];
  for (int i = 0; i < kInputs; ++i) inputs[i] = product.inputs.Row<Codes>(i);

  const RowStream stream(product);
  for (Index row = 0; row < product.rows; ++row) {
    const Index lead = stream.Lead(row);
    Dots dots;
    ForEachStripe<Decoder>(weights, product.first_row + row, 0, weights.cols,
                           [&](const Decoder& decoder) KIMI_INLINE_LAMBDA {
                             Prefetch<Decoder::kStripeBytes>(AddressOf(decoder.data) + lead);
                             dots.Add(decoder, inputs);
                           });
    Unroll<kInputs>([&](auto i)
                        KIMI_INLINE_LAMBDA { product.tile[i * kTileCols + row] = dots.Total(i); });
  }
}

}  // namespace

void MultiplyInt8Direct(const Product& product) {
  IntegerDecoders::Visit(product.weights, [&]<typename Decoder>(std::type_identity<Decoder>) {
    WithConstant<MostDirectInputs(Decoder::kFormat.form)>(product.inputs.count, [&](auto inputs) {
      MultiplyRows<Decoder, decltype(inputs)::value>(product);
    });
  });
}

}  // namespace kimi::cpu::KIMI_ISA
