// The micro-kernel of integer weights: a panel of them times a few int8 inputs.
// Layout:   rows of weights lie across the lanes, four codes to a lane, so a product needs no
//           horizontal sum. The kernel knows a CodeFormat, but no encoding.
// Numerics: a group's integer product is exact. Float scales are applied once a unit, or, where the
//           weights have integer scales, once a stripe.
#pragma once

#include "backend/cpu/kernels/decoders/integer_decoder.h"

namespace kimi::cpu::KIMI_ISA {

// The words of one unpacked stripe of one row: its codes, then these.
template <CodeFormat kFormat>
struct StripeLayout {
  static constexpr Index kGroups = kStripeCols / kFormat.group;
  static constexpr Index kFactors = kStripeCols / 4;  // One for each group.
  // The rest only with integer scales.
  static constexpr Index kScale = kFactors + kGroups;
  static constexpr Index kMin = kScale + 1;
  static constexpr Index kMins = kScale + 4;  // Two to a word.
  static constexpr Index kWords = kFormat.form == Form::kInt8Units ? kScale
                                  : kFormat.has_min                ? kMins + kGroups / 2
                                                                   : kMins;
};

// The same words of kPanelCols rows. The last index is the vector.
template <CodeFormat kFormat>
using PanelStripe = Words[StripeLayout<kFormat>::kWords][2];

template <CodeFormat kFormat, int kInputs>
class Int8Tile {
 public:
  using Codes = CodesFor<kFormat.form>;

  // Adds the product of `stripes` stripes of a panel and of the inputs to `tile`.
  __attribute__((noinline)) static void Multiply(const PanelStripe<kFormat>* panel, Index stripes,
                                                 const Codes* const (&inputs)[kInputs],
                                                 float* tile) {
    const Codes* x[kInputs];
    Unroll<kInputs>([&](auto i) KIMI_INLINE_LAMBDA { x[i] = inputs[i]; });
    for (Index stripe = 0; stripe < stripes; ++stripe) {
      Add(panel[stripe], x, tile);
      Unroll<kInputs>([&](auto i) KIMI_INLINE_LAMBDA { ++x[i]; });
    }
  }

 private:
  using Layout = StripeLayout<kFormat>;

  // Calls body(input, vector) for each sum of the tile.
  template <typename Body>
  KIMI_INLINE static void ForEachSum(const Body& body) {
    Unroll<kInputs>([&](auto i) KIMI_INLINE_LAMBDA {
      Unroll<2>([&](auto v) KIMI_INLINE_LAMBDA { body(i, v); });
    });
  }

  KIMI_INLINE static float* At(float* tile, int input, int vector) {
    return tile + input * kTileCols + vector * kLanes;
  }

  KIMI_INLINE static void MultiplyGroup(const PanelStripe<kFormat>& weights,
                                        const Codes* const (&x)[kInputs], Index group,
                                        Ints (&dots)[kInputs][2]) {
    constexpr int kSteps = kFormat.group / 4;
    ForEachSum([&](auto i, auto v) KIMI_INLINE_LAMBDA {
      dots[i][v] = DotStart<kFormat.zero / Codes::kZero>(x[i]->starts[group]);
    });
    Unroll<kSteps>([&](auto step) KIMI_INLINE_LAMBDA {
      ForEachSum([&](auto i, auto v) KIMI_INLINE_LAMBDA {
        dots[i][v] = DotWord<kFormat.bits, decltype(step)::value>(
            dots[i][v], As<Bytes>(weights[group * kSteps + step][v]),
            x[i]->codes + group * kFormat.group);
        Pin(dots[i][v]);
      });
    });
  }

  KIMI_INLINE static void Add(const PanelStripe<kFormat>& weights,
                              const UnitCodes* const (&x)[kInputs], float* tile) {
    Floats sums[kInputs][2];
    ForEachSum([&](auto i, auto v)
                   KIMI_INLINE_LAMBDA { sums[i][v] = Load<Floats>(At(tile, i, v)); });
    for (Index group = 0; group < Layout::kGroups; ++group) {
      Ints dots[kInputs][2];
      MultiplyGroup(weights, x, group, dots);
      ForEachSum([&](auto i, auto v) KIMI_INLINE_LAMBDA {
        const Floats scale = As<Floats>(weights[Layout::kFactors + group][v]) * x[i]->scales[group];
        sums[i][v] += ToFloats(DotTotal<kFormat.bits>(dots[i][v])) * scale;
      });
    }
    ForEachSum([&](auto i, auto v) KIMI_INLINE_LAMBDA { Store(At(tile, i, v), sums[i][v]); });
  }

  KIMI_INLINE static void Add(const PanelStripe<kFormat>& weights,
                              const StripeCodes* const (&x)[kInputs], float* tile) {
    const auto add = [&](int i, int v, Floats values, Index word) KIMI_INLINE_LAMBDA {
      const Floats scale = As<Floats>(weights[word][v]) * x[i]->scale;
      Store(At(tile, i, v), Load<Floats>(At(tile, i, v)) + values * scale);
    };
    WeightedSums sums[kInputs][2] = {};
    for (Index group = 0; group < Layout::kGroups; ++group) {
      Ints dots[kInputs][2];
      MultiplyGroup(weights, x, group, dots);
      ForEachSum([&](auto i, auto v) KIMI_INLINE_LAMBDA {
        sums[i][v] = AddWeighted(sums[i][v], dots[i][v], weights[Layout::kFactors + group][v]);
      });
    }
    ForEachSum([&](auto i, auto v)
                   KIMI_INLINE_LAMBDA { add(i, v, ToFloats(sums[i][v]), Layout::kScale); });

    if constexpr (kFormat.has_min) {
      Ints mins[kInputs][2] = {};
      Unroll<Layout::kGroups / 2>([&](Index pair) KIMI_INLINE_LAMBDA {
        ForEachSum([&](auto i, auto v) KIMI_INLINE_LAMBDA {
          const Ints two =
              Splat(Load<std::int32_t>(x[i]->template Sums<kFormat.group>() + 2 * pair));
          mins[i][v] = DotPairs(mins[i][v], weights[Layout::kMins + pair][v], As<Words>(two));
        });
      });
      ForEachSum([&](auto i, auto v)
                     KIMI_INLINE_LAMBDA { add(i, v, -ToFloats(mins[i][v]), Layout::kMin); });
    }
  }
};

}  // namespace kimi::cpu::KIMI_ISA
