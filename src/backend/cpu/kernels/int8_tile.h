// The micro-kernel of integer weights: a panel of them times a few int8 inputs.
// Layout:   rows of weights lie across the lanes, four codes to a lane, so a product needs no
//           horizontal sum. The kernel knows a CodeFormat, but no encoding.
// Numerics: a group's integer product is exact. Float scales are applied once a group, or, where
//           the weights have integer scales, once a stripe.
#pragma once

#include "backend/cpu/kernels/decoders/integer_decoder.h"

namespace kimi::cpu::KIMI_ISA {

// The words of one unpacked stripe of one row: its codes, then these.
template <CodeFormat kFormat>
struct StripeLayout {
  static constexpr Index kGroups = kStripeCols / kFormat.group;
  static constexpr Index kFactors = kStripeCols / 4;  // One for each group.
  // These two only with integer scales, whose mins are two to a word.
  static constexpr Index kScale = kFactors + RoundUp(kGroups, 4);
  static constexpr Index kMin = kScale + 1;
  static constexpr Index kMins = kScale + (kFormat.integer_scales ? 4 : 0);
  static constexpr Index kWords =
      kMins + (kFormat.has_min ? kGroups / (kFormat.integer_scales ? 2 : 1) : 0);
};

// The same words of kPanelCols rows. The last index is the vector.
template <CodeFormat kFormat>
using PanelStripe = Words[StripeLayout<kFormat>::kWords][2];

// With kScaled, the codes have been multiplied by their integer scales, so a stripe is one sum.
template <CodeFormat kFormat, bool kScaled, int kInputs>
class Int8Tile {
 public:
  using Codes = CodesFor<kFormat.form>;

  // Adds the product of `stripes` stripes of a panel and of the inputs to `tile`.
  __attribute__((noinline)) static void Multiply(const PanelStripe<kFormat>* panel, Index stripes,
                                                 const Codes* const (&inputs)[kInputs],
                                                 float* tile) {
    const Codes* x[kInputs];
    Unroll<kInputs>([&](int i) KIMI_INLINE_LAMBDA { x[i] = inputs[i]; });
    for (Index stripe = 0; stripe < stripes; ++stripe) {
      if constexpr (kFormat.integer_scales) {
        AddTwoLevels(panel[stripe], x, tile);
      } else if constexpr (kFormat.group == kStripeCols) {
        AddStripe(panel[stripe], x, tile);
      } else {
        AddGroups(panel[stripe], x, tile);
      }
      Unroll<kInputs>([&](int i) KIMI_INLINE_LAMBDA { ++x[i]; });
    }
  }

 private:
  using Layout = StripeLayout<kFormat>;

  // Calls body(input, vector) for each sum of the tile.
  template <typename Body>
  KIMI_INLINE static void ForEachSum(const Body& body) {
#pragma GCC unroll 16
    for (int sum = 0; sum < 2 * kInputs; ++sum) body(sum / 2, sum % 2);
  }

  KIMI_INLINE static float* At(float* tile, int input, int vector) {
    return tile + input * kTileCols + vector * kLanes;
  }

  // For group `part`, or unit `part` of a longer one, whose zero is then left in.
  KIMI_INLINE static void MultiplyPart(const PanelStripe<kFormat>& weights,
                                       const Codes* const (&x)[kInputs], Index part,
                                       Ints (&dots)[kInputs][2]) {
    constexpr int kCols = Min<int>(kFormat.group, kUnitCols);
    constexpr int kStarts = kFormat.group == kCols ? kFormat.zero / Codes::kZero : 0;
    Unroll<kInputs>([&](int i) KIMI_INLINE_LAMBDA {
      dots[i][0] = dots[i][1] = DotStart<kFormat.range, kStarts>(x[i]->starts[part]);
    });
    AddPart(weights, x, part, dots);
  }

  // The same, onto sums that have begun.
  KIMI_INLINE static void AddPart(const PanelStripe<kFormat>& weights,
                                  const Codes* const (&x)[kInputs], Index part,
                                  Ints (&dots)[kInputs][2]) {
    constexpr int kCols = Min<int>(kFormat.group, kUnitCols);
    Unroll<kCols / 4>([&](auto step) KIMI_INLINE_LAMBDA {
      ForEachSum([&](int i, int v) KIMI_INLINE_LAMBDA {
        dots[i][v] = DotWord<kFormat.range, decltype(step)::value>(
            dots[i][v], As<Bytes>(weights[part * (kCols / 4) + step][v]),
            x[i]->codes + part * kCols);
        Pin(dots[i][v]);
      });
    });
  }

  KIMI_INLINE static void AddGroups(const PanelStripe<kFormat>& weights,
                                    const Codes* const (&x)[kInputs], float* tile) {
    constexpr bool kUnits = kFormat.group == kUnitCols;
    Floats sums[kInputs][2] = {};
    for (Index group = 0; group < Layout::kGroups; ++group) {
      Ints dots[kInputs][2];
      MultiplyPart(weights, x, group, dots);
      ForEachSum([&](int i, int v) KIMI_INLINE_LAMBDA {
        auto scale = As<Floats>(weights[Layout::kFactors + group][v]);
        if constexpr (kUnits) scale *= x[i]->scales[group];
        sums[i][v] += ToFloats(DotTotal<kFormat.range>(dots[i][v])) * scale;
        if constexpr (kFormat.has_min) {
          sums[i][v] -= As<Floats>(weights[Layout::kMins + group][v]) * x[i]->sums[group];
        }
      });
    }
    ForEachSum([&](int i, int v) KIMI_INLINE_LAMBDA {
      if constexpr (!kUnits) sums[i][v] *= x[i]->scale;
      Store(At(tile, i, v), Load<Floats>(At(tile, i, v)) + sums[i][v]);
    });
  }

  KIMI_INLINE static void AddStripe(const PanelStripe<kFormat>& weights,
                                    const Codes* const (&x)[kInputs], float* tile) {
    Ints sums[kInputs][2];
    ForEachSum([&](int i, int v)
                   KIMI_INLINE_LAMBDA { sums[i][v] = Splat(-kFormat.zero * x[i]->total); });
    for (Index unit = 0; unit < kStripeUnits; ++unit) {
      Ints dots[kInputs][2];
      MultiplyPart(weights, x, unit, dots);
      ForEachSum([&](int i, int v)
                     KIMI_INLINE_LAMBDA { sums[i][v] += DotTotal<kFormat.range>(dots[i][v]); });
    }
    ForEachSum([&](int i, int v) KIMI_INLINE_LAMBDA {
      const Floats scale = As<Floats>(weights[Layout::kFactors][v]) * x[i]->scale;
      Store(At(tile, i, v), Load<Floats>(At(tile, i, v)) + ToFloats(sums[i][v]) * scale);
    });
  }

  KIMI_INLINE static void AddTwoLevels(const PanelStripe<kFormat>& weights,
                                       const Codes* const (&x)[kInputs], float* tile) {
    static_assert(kFormat.range == Range::kNarrow && (kFormat.zero == 0 || kFormat.group == 16));
    const auto add = [&](int i, int v, Floats values, Index word) KIMI_INLINE_LAMBDA {
      const Floats scale = As<Floats>(weights[word][v]) * x[i]->scale;
      Store(At(tile, i, v), Load<Floats>(At(tile, i, v)) + values * scale);
    };
    std::conditional_t<kScaled, Ints, WeightedSums> sums[kInputs][2] = {};
    for (Index group = 0; group < Layout::kGroups; ++group) {
      if constexpr (kScaled) {
        AddPart(weights, x, group, sums);
      } else {
        Ints dots[kInputs][2];
        MultiplyPart(weights, x, group, dots);
        ForEachSum([&](int i, int v) KIMI_INLINE_LAMBDA {
          sums[i][v] = AddWeighted(sums[i][v], dots[i][v], weights[Layout::kFactors + group][v]);
        });
      }
    }
    ForEachSum([&](int i, int v)
                   KIMI_INLINE_LAMBDA { add(i, v, ToFloats(sums[i][v]), Layout::kScale); });

    if constexpr (kFormat.has_min) {
      Ints mins[kInputs][2] = {};
      Unroll<Layout::kGroups / 2>([&](Index pair) KIMI_INLINE_LAMBDA {
        ForEachSum([&](int i, int v) KIMI_INLINE_LAMBDA {
          const Ints two =
              Splat(Load<std::int32_t>(x[i]->template Sums<kFormat.group>() + 2 * pair));
          mins[i][v] = DotPairs(mins[i][v], weights[Layout::kMins + pair][v], As<Words>(two));
        });
      });
      ForEachSum([&](int i, int v)
                     KIMI_INLINE_LAMBDA { add(i, v, -ToFloats(mins[i][v]), Layout::kMin); });
    }
  }
};

}  // namespace kimi::cpu::KIMI_ISA
