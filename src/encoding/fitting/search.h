// Finding the scale, and perhaps the offset, that fits a grid to some values.
//
// The error has a local minimum for almost every way of rounding, so descent alone gets nowhere.
// A search tries a fixed list of scales instead. Each trial rounds the values and is credited with
// the error left after least squares on those codes, so that it stands for a whole neighbourhood.
#pragma once

#include "encoding/fitting/grids.h"
#include "encoding/fitting/tile.h"

namespace kimi::cpu::KIMI_ISA::fitting {

// `count` numbers from `first`, `step` apart.
struct Sweep {
  float first = 0;
  float step = 0;
  int count = 0;

  KIMI_INLINE float operator[](int i) const { return first + step * static_cast<float>(i); }
};

// The trials of a search, by where on the grid each puts the value of the largest magnitude. Whole
// numbers find the grid of weights that were quantised before.
struct Trials {
  Sweep sweeps[2];  // Of kMostTrials at most, together.
  // If not zero, two more trials follow, this fraction to either side of the best scale.
  float closer = 0;
  // No scale is less than this much of the first trial's. That limits how far a value is clipped,
  // however little it counts for.
  float least = 0.375;
};

inline constexpr int kMostTrials = 32;

// Its reciprocal and its square are normal floats, and no format tells it from zero.
inline constexpr float kNegligible = 0x1p-40F;

KIMI_INLINE Floats Reciprocal(Floats scale) { return scale == 0 ? Floats{} : 1 / scale; }

// value = scale * level + offset
struct Line {
  Floats scale;
  Floats offset;
  // With the codes held, and the offset following, a change of scale adds its square times this to
  // the error.
  Floats stiffness;
  // Weighted. Only a search for offsets gives these.
  Floats mean_level;
  Floats total_weight;
};

enum class Precision : std::uint8_t { kFloat, kF16 };

// The offset is zero.
template <Precision kPrecision, typename Grid>
Line SearchScale(Samples samples, Grid grid, const Trials& trials);

// The trials of a search for offsets, by the levels at which they put the least and the greatest
// value.
struct OffsetTrials {
  Sweep insets;  // From the two ends of the grid, in every pairing.
  Sweep spans;   // From level 0.
};

// For the levels from 0 to `top`. The scale is not negative, and the offset not positive.
Line SearchScaleAndOffset(Samples samples, float top, const OffsetTrials& trials);

template <typename Grid>
KIMI_INLINE Floats ErrorOf(Samples samples, Grid grid, Floats scale, Floats offset) {
  const Floats inverse = Reciprocal(scale);
  Floats error{};
#pragma GCC unroll 2
  for (int i = 0; i < samples.size; ++i) {
    const Floats value = samples.values[i] - offset;
    const Floats miss = value - scale * grid.Level(value * inverse);
    error += samples.weights[i] * miss * miss;
  }
  return error;
}

// Rounds the values, and gives their codes as bytes, four to a word.
template <typename Grid>
KIMI_INLINE void Encode(Samples samples, Grid grid, Floats scale, Floats offset, Words* codes) {
  const Floats inverse = Reciprocal(scale);
  for (int i = 0; i < samples.size; i += 4) {
    Words word{};
#pragma GCC unroll 4
    for (int k = 0; k < 4; ++k) {
      word |= grid.Code((samples.values[i + k] - offset) * inverse) << 8 * k;
    }
    codes[i / 4] = word;
  }
}

}  // namespace kimi::cpu::KIMI_ISA::fitting
