// The primitives of the instruction set being compiled, and the helpers built on them.
#pragma once

#include KIMI_SIMD_HEADER

namespace kimi::cpu::KIMI_ISA {

// A panel holds a matrix with its rows across the lanes of two vectors.
inline constexpr Index kPanelCols = 2 * kLanes;

// Copies rows[r][w] to out[w][r], for kLanes rows of `words` words, rounded up to 4. Strides are in
// words.
KIMI_INLINE void TransposeRows(const void* rows, Index stride, Index words, void* out,
                               Index out_stride) {
  for (Index word = 0; word < words; word += 4) {
    Words columns[4];
    Unroll<4>([&](auto i) KIMI_INLINE_LAMBDA {
      columns[i] =
          LoadChunks(static_cast<const std::uint8_t*>(rows) + 4 * (i * stride + word), 16 * stride);
    });
    TransposeChunks(columns);
    Unroll<4>([&](auto i) KIMI_INLINE_LAMBDA {
      Store(static_cast<std::uint32_t*>(out) + (word + i) * out_stride, columns[i]);
    });
  }
}

// Lane i is the sum of vectors[i].
KIMI_INLINE Floats4 SumFour(const Floats* vectors) {
  Words v[4];
  Unroll<4>([&](auto i) KIMI_INLINE_LAMBDA { v[i] = As<Words>(vectors[i]); });
  TransposeChunks(v);
  return SumChunks(As<Floats>(v[0]) + As<Floats>(v[1]) + As<Floats>(v[2]) + As<Floats>(v[3]));
}

// To about one unit in the last place. Gives 0 below -64, so that no subnormal value slows what
// follows, and saturates above 88. NaN stays NaN.
KIMI_INLINE Floats Exp(Floats x) {
  constexpr float kRounder = 0x1.8p23F;
  const Floats clamped = Min(Splat(88.0F), Max(Splat(-64.0F), x));
  const Floats shifted = clamped * 1.44269504F + kRounder;
  const Floats n = shifted - kRounder;
  // exp(x) = 2^n exp(r), with ln 2 in two parts so that the first product is exact.
  const Floats r = clamped - n * 0x1.63p-1F + n * 2.12194440e-4F;
  Floats series = r * (1.0F / 5040) + 1.0F / 720;
  series = ((series * r + 1.0F / 120) * r + 1.0F / 24) * r + 1.0F / 6;
  series = ((series * r + 0.5F) * r + 1.0F) * r + 1.0F;
  const auto power = As<Floats>((As<Words>(shifted) + 127) << 23);
  return x < -64.0F ? Floats{} : series * power;
}

KIMI_INLINE Floats Abs(Floats x) { return As<Floats>(As<Words>(x) & 0x7FFFFFFF); }

KIMI_INLINE Floats Sigmoid(Floats x) { return 1.0F / (1.0F + Exp(-x)); }
KIMI_INLINE Floats Silu(Floats x) { return x / (1.0F + Exp(-x)); }

// These two are good to a few units in the last place, near 0 as well.
KIMI_INLINE Floats Tanh(Floats x) {
  const Floats e = Exp(2.0F * x);
  const Floats s = x * x;
  const Floats series = ((s * (62.0F / 2835) - 17.0F / 315) * s + 2.0F / 15) * s - 1.0F / 3;
  return s < 0.09F ? x + x * s * series : 1.0F - 2.0F / (e + 1.0F);
}

KIMI_INLINE Floats Softplus(Floats x) {
  // log(1 + e) = 2 atanh(e / (2 + e)), whose argument is at most a third.
  const Floats e = Exp(-Abs(x));
  const Floats t = e / (2.0F + e);
  Floats series = Splat(1.0F / 13);
  Unroll<6>([&](int i) KIMI_INLINE_LAMBDA {
    series = series * (t * t) + 1 / static_cast<float>(11 - 2 * i);
  });
  return Max(Floats{}, x) + 2.0F * t * series;
}

// To 6e-5, in half the operations, for x of at most about 0. Gives 0 below -64. NaN stays NaN.
KIMI_INLINE Floats CoarseExp(Floats x) {
  constexpr float kRounder = 0x1.8p23F + 127;
  const Floats shifted = x * 1.44269504F + kRounder;
  const Floats r = x - (shifted - kRounder) * 0.693147181F;
  const Floats series = (((r * (1.0F / 24) + 1.0F / 6) * r + 0.5F) * r + 1.0F) * r + 1.0F;
  return x < -64.0F ? Floats{} : series * As<Floats>(As<Words>(shifted) << 23);
}

}  // namespace kimi::cpu::KIMI_ISA
