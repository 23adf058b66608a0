// Fitting Cubic's scale and curve to the magnitudes of a group.
//
// A curve is held as its values at 1/3, 2/3 and 1, in which every level is linear. A round gives
// each magnitude to its nearest level, and then moves the curve by least squares. Several starts
// get one round each, and the best of them the rest.
#include "encoding/fitting/kernels.h"
#include "encoding/fitting/search.h"

namespace kimi::cpu::KIMI_ISA::fitting {
namespace {

constexpr int kLargestGroup = 512;

struct Curve {
  Floats knots[3];

  // Whether the slope is everywhere at least kLeastSlope of the mean. That survives rounding a and
  // b, and keeps the 8-bit carriers apart.
  Ints Rises() const {
    constexpr float kLeastSlope = 1.0F / 16;
    // The slope's Bernstein coefficients, less the margin.
    const Floats margin = kLeastSlope * knots[2];
    const Floats start = Linear() - margin;
    const Floats middle = start + Quadratic();
    const Floats end = 3 * knots[2] - 2 * Linear() - Quadratic() - margin;
    return (start > 0) & (end > 0) & ((middle > 0) | (middle * middle < start * end));
  }

  // The format's a and b, times the scale.
  Floats Linear() const { return 9 * knots[0] - 4.5F * knots[1] + knots[2]; }
  Floats Quadratic() const { return -22.5F * knots[0] + 18 * knots[1] - 4.5F * knots[2]; }

  static Curve Of(Floats scale, Floats a, Floats b) {
    return {{scale * (8 * a + 2 * b + 1) / 27, scale * (10 * a + 4 * b + 8) / 27, scale}};
  }
};

KIMI_INLINE Curve Select(Ints mask, const Curve& a, const Curve& b) {
  return {{mask ? a.knots[0] : b.knots[0], mask ? a.knots[1] : b.knots[1],
           mask ? a.knots[2] : b.knots[2]}};
}

// What each knot counts for in the levels from 0 to kTop.
template <int kTop>
struct Basis {
  constexpr Basis() {
    for (int code = 0; code <= kTop; ++code) {
      const float u = 3.0F * static_cast<float>(code) / kTop;
      shares[code][0] = u * (u - 2) * (u - 3) / 2;
      shares[code][1] = u * (u - 1) * (3 - u) / 2;
      shares[code][2] = u * (u - 1) * (u - 2) / 6;
    }
  }

  KIMI_INLINE Floats Level(const Curve& curve, int code) const {
    const float* share = shares[code];
    return share[0] * curve.knots[0] + share[1] * curve.knots[1] + share[2] * curve.knots[2];
  }

  // The magnitude above which a code is more than `code`.
  KIMI_INLINE Floats Bound(const Curve& curve, int code) const {
    return (Level(curve, code) + Level(curve, code + 1)) * 0.5F;
  }

  float shares[kTop + 1][3]{};
};

template <int kTop>
constexpr Basis<kTop> kBasis;

// The magnitudes that each code from 1 stands for: their total weight and their weighted sum.
template <int kTop>
struct Cells {
  Cells(Samples group, const Curve& curve) {
    Floats bounds[kTop];
    for (int k = 0; k < kTop; ++k) bounds[k] = kBasis<kTop>.Bound(curve, k);
    Floats weight_above[kTop + 1]{};
    Floats sum_above[kTop + 1]{};
    for (int i = 0; i < group.size; ++i) {
      const Floats magnitude = Abs(group.values[i]);
      const Floats weight = group.weights[i];
#pragma GCC unroll 7
      for (int k = 0; k < kTop; ++k) {
        const Floats counted = magnitude > bounds[k] ? weight : Floats{};
        weight_above[k] += counted;
        sum_above[k] += counted * magnitude;
      }
    }
#pragma GCC unroll 7
    for (int k = 0; k < kTop; ++k) {
      weights[k] = weight_above[k] - weight_above[k + 1];
      sums[k] = sum_above[k] - sum_above[k + 1];
    }
  }

  // What `curve` takes off the error of zeros, with these codes.
  Floats Gain(const Curve& curve) const {
    Floats gain{};
    for (int k = 0; k < kTop; ++k) {
      const Floats level = kBasis<kTop>.Level(curve, k + 1);
      gain += level * (2 * sums[k] - level * weights[k]);
    }
    return gain;
  }

  // The change of knots that least squares asks for. A little damping holds those that no magnitude
  // bears on.
  Curve Step(const Curve& curve) const {
    Floats gram[3][3]{};
    Floats pull[3]{};
    Floats damping = Splat(kNegligible);
    for (int k = 0; k < kTop; ++k) {
      const float* share = kBasis<kTop>.shares[k + 1];
      const Floats residual = sums[k] - weights[k] * kBasis<kTop>.Level(curve, k + 1);
      damping += weights[k] * 0x1p-16F;
#pragma GCC unroll 3
      for (int i = 0; i < 3; ++i) {
        pull[i] += share[i] * residual;
#pragma GCC unroll 3
        for (int j = i; j < 3; ++j) gram[i][j] += share[i] * share[j] * weights[k];
      }
    }
    // Gaussian elimination, on the upper triangle.
    const Floats per0 = 1 / (gram[0][0] + damping);
    const Floats f01 = gram[0][1] * per0;
    const Floats f02 = gram[0][2] * per0;
    const Floats per1 = 1 / (gram[1][1] + damping - f01 * gram[0][1]);
    const Floats g12 = gram[1][2] - f01 * gram[0][2];
    const Floats f12 = g12 * per1;
    const Floats pull1 = pull[1] - f01 * pull[0];
    const Floats x2 = (pull[2] - f02 * pull[0] - f12 * pull1) /
                      (gram[2][2] + damping - f02 * gram[0][2] - f12 * g12);
    const Floats x1 = pull1 * per1 - f12 * x2;
    return {{pull[0] * per0 - f01 * x1 - f02 * x2, x1, x2}};
  }

  // `curve` with the best scale for its shape.
  Curve Rescaled(const Curve& curve) const {
    Floats products = Splat(kNegligible);
    Floats squares = products;
    for (int k = 0; k < kTop; ++k) {
      const Floats level = kBasis<kTop>.Level(curve, k + 1);
      products += level * sums[k];
      squares += level * level * weights[k];
    }
    const Floats factor = Max(products / squares, 0.25);
    return {{curve.knots[0] * factor, curve.knots[1] * factor, curve.knots[2] * factor}};
  }

  // The best rising curve that it finds. The error is convex, so any part of a step lowers it.
  Curve Improve(const Curve& curve) const {
    const Curve from = Rescaled(curve);
    if constexpr (kTop == 1) return from;
    const Curve step = Step(from);
    Curve best = from;
    for (float part = 0.125; part <= 1; part *= 2) {  // NOLINT(bugprone-float-loop-counter)
      Curve moved;
      for (int i = 0; i < 3; ++i) moved.knots[i] = from.knots[i] + part * step.knots[i];
      best = Select(moved.Rises(), moved, best);
    }
    return best;
  }

  Floats weights[kTop];
  Floats sums[kTop];
};

// A curve to start from, with a scale that is a blend of the group's mean and largest magnitudes.
struct Start {
  float a;
  float b;
  float of_mean;
  float of_largest;
};

template <int kTop, int kStarts>
Curve SearchCurve(Samples group, Floats largest, const Start (&starts)[kStarts], int rounds) {
  Floats total{};
  Floats sum{};
  for (int i = 0; i < group.size; ++i) {
    total += group.weights[i];
    sum += group.weights[i] * Abs(group.values[i]);
  }
  const Floats mean = sum / total;

  Curve best = Curve::Of(largest, Splat(1), Floats{});
  Floats best_gain{};
  for (int i = 0; i < kStarts + rounds; ++i) {
    Curve curve = best;
    if (i < kStarts) {
      const Start& start = starts[i];
      curve = Curve::Of(start.of_mean * mean + start.of_largest * largest, Splat(start.a),
                        Splat(start.b));
    }
    const Cells<kTop> cells(group, curve);
    curve = cells.Improve(curve);
    const Floats gain = cells.Gain(curve);
    best = Select(gain > best_gain, curve, best);
    best_gain = Max(gain, best_gain);
  }
  return best;
}

template <int kBits>
void PutCodes(const Tile& tile, const Curve& curve, std::uint8_t* out) {
  constexpr int kTop = (1 << (kBits - 1)) - 1;
  const Samples group = tile.samples();
  Floats bounds[kTop];
  for (int k = 0; k < kTop; ++k) bounds[k] = kBasis<kTop>.Bound(curve, k);
  for (int first = 0; first < group.size; first += 8) {
    Words word{};
    for (int i = 7; i >= 0; --i) {
      const Floats value = group.values[first + i];
      Ints negated{};
#pragma GCC unroll 7
      for (int k = 0; k < kTop; ++k) negated += Abs(value) > bounds[k];
      word = word << kBits | (As<Words>(value < 0 ? negated : -negated) & ((1U << kBits) - 1));
    }
    tile.Put<kBits>({out + first / 8 * kBits, group.size / 8 * kBits}, word);
  }
}

template <int kBits, int kStarts>
void FitGroups(const FitInput& input, const CubicOutput& out, const Start (&starts)[kStarts],
               int rounds) {
  Floats values[kLargestGroup];
  Floats weights[kLargestGroup];
  for (Tile tile(input, static_cast<int>(out.group), values, weights); tile.Next();) {
    // The scale is a float32, so the values may be of any size.
    const Floats unit = Clamp(Binade(tile.largest()), 0x1p-126F, 0x1p126F);
    const Floats per_unit = 1 / unit;
    for (int i = 0; i < out.group; ++i) values[i] *= per_unit;

    const Floats largest = Max(tile.largest() * per_unit, 0x1p-23F);
    const Curve curve =
        SearchCurve<(1 << (kBits - 1)) - 1>(tile.samples(), largest, starts, rounds);
    const Floats scale = Min(curve.knots[2] * unit, __FLT_MAX__);
    const Floats a = kBits == 2 ? Splat(1) : RoundToF16(curve.Linear() / curve.knots[2]);
    const Floats b = kBits == 2 ? Floats{} : RoundToF16(curve.Quadratic() / curve.knots[2]);
    tile.Put<4>({out.scales, 4}, As<Words>(Max(scale, __FLT_MIN__)));
    tile.Put<2>({out.a, 2}, F16Bits(a));
    tile.Put<2>({out.b, 2}, F16Bits(b));
    PutCodes<kBits>(tile, Curve::Of(Max(scale, __FLT_MIN__) * per_unit, a, b), out.codes);
  }
}

}  // namespace

void FitCubic(const FitInput& input, const CubicOutput& out) {
  static constexpr Start kTwoBits[] = {{1, 0, 1.3, 0}, {1, 0, 1.55, 0}, {1, 0, 1.8, 0},
                                       {1, 0, 2.3, 0}, {1, 0, 1, 0.4},  {1, 0, 0, 1}};
  static constexpr Start kThreeBits[] = {{0.85, -0.15, 2.3, 0}, {0.85, -0.15, 2.55, 0},
                                         {0.85, -0.15, 2.9, 0}, {0.75, -0.25, 1.6, 0.35},
                                         {0.5, 0, 0, 0.8},      {0.5, -0.5, 0, 1},
                                         {1, 0, 0, 1}};
  static constexpr Start kFourBits[] = {
      {0.75, -0.25, 3.3, 0}, {0.75, -0.25, 0, 0.9}, {0.75, -0.5, 0, 1},  {0.5, -0.25, 0, 1},
      {0.3, -0.4, 0, 1},     {0.5, 0, 0, 1},        {0.75, -0.75, 0, 1}, {1, 0, 0, 1}};
  if (out.bits == 2) return FitGroups<2>(input, out, kTwoBits, 3);
  if (out.bits == 3) return FitGroups<3>(input, out, kThreeBits, 5);
  FitGroups<4>(input, out, kFourBits, 4);
}

}  // namespace kimi::cpu::KIMI_ISA::fitting
