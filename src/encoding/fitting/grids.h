// The sets of levels that codes stand for, before scaling.
//
// A grid gives the Level() that is nearest to a value, and the Code() of that level in the low
// byte of a word.
#pragma once

#include "encoding/fitting/lanes.h"

namespace kimi::cpu::KIMI_ISA::fitting {

// The whole numbers from `low` to `high`. Level 0 has the code `zero`.
struct EvenGrid {
  float low;
  float high;
  float zero = 0;

  KIMI_INLINE Floats Level(Floats v) const {
    return Clamp(v + kRounder, kRounder + low, kRounder + high) - kRounder;
  }
  KIMI_INLINE Words Code(Floats v) const { return Truncate(Level(v) + zero) & 255; }
};

// Of IQ4_NL and IQ4_XS.
struct NonlinearGrid {
  static constexpr float kLevels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                        1,    13,   25,  38,  53,  69,  89,  113};
  static constexpr float kMidpoints[16] = {-115.5, -93.5, -74,  -57,  -42, -28.5, -16, -4.5,
                                           7,      19,    31.5, 45.5, 61,  79,    101};

  KIMI_INLINE Floats Level(Floats v) const { return Lookup(kLevels, Code(v)); }
  KIMI_INLINE Words Code(Floats v) const {
    // These cells, 14 wide, hold one midpoint each.
    const Words cell = Truncate(Clamp(v * (1.0F / 14) + 7.875F, 0.0F, 14.0F));
    return v > Lookup(kMidpoints, cell) ? cell + 1 : cell;
  }
};

// E2M1.
struct Fp4Grid {
  KIMI_INLINE Floats Level(Floats v) const {
    v = Clamp(v, -6.0F, 6.0F);
    const Floats rounder = Max(Binade(v), 1) * (kRounder / 2);
    return v + rounder - rounder;
  }
  KIMI_INLINE Words Code(Floats v) const {
    const Floats level = Level(v);
    const Floats magnitude = Abs(level);
    return Truncate(Min(Min(magnitude * 2, magnitude + 2), 7)) | SignBit(level) >> 28;
  }
};

}  // namespace kimi::cpu::KIMI_ISA::fitting
