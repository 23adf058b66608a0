// The primitives on 64-bit Arm with dot products. generic/simd.h says what each does.
#pragma once

#include <arm_neon.h>

#include "backend/cpu/generic/chunk.h"

namespace kimi::cpu::neon {

inline constexpr int kIntTileRows = 5;
inline constexpr int kPanelTileRows = 8;
inline constexpr int kFloatDotInputs = 5;
inline constexpr int kPairDotInputs = 1;
constexpr int MostDirectInputs(Form form) { return form == Form::kInt8Units ? 3 : 4; }
inline constexpr bool kSignedByteCodes = true;
inline constexpr bool kHasFastPairs = false;

// ---- Conversions

KIMI_INLINE Floats SplatF16(std::uint16_t bits) {
  return vcvt_f32_f16(vreinterpret_f16_u16(vdup_n_u16(bits)));
}

KIMI_INLINE FloatPair F16ToPair(Halves bits) {
  const auto both = As<float16x8_t>(bits);
  return {vcvt_f32_f16(vget_low_f16(both)), vcvt_high_f32_f16(both)};
}

KIMI_INLINE Floats8 WidenF16(Halves8 bits) { return As<Floats8>(F16ToPair(bits)); }

KIMI_INLINE Floats LoadBf16(const void* address) {
  return As<Floats>(vshll_n_u16(Load<uint16x4_t>(address), 16));
}

KIMI_INLINE Halves LoadBytesAsHalves(const void* address) {
  return As<Halves>(vmovl_s8(Load<int8x8_t>(address)));
}

// ---- Unpacking codes

KIMI_INLINE Bytes ShuffleChunks(Bytes v, Bytes indices) { return vqtbl1q_u8(v, indices); }

// ---- Integer dot products

// Codes of less than 8 bits are the same signed as unsigned.
template <Range kRange>
KIMI_INLINE Ints DotStep(Ints sum, Bytes weights, Bytes activations) {
  return vdotq_s32(sum, As<int8x16_t>(weights), As<int8x16_t>(activations));
}

template <Range kRange, int kWord>
KIMI_INLINE Ints DotWord(Ints sum, Bytes weights, const std::int8_t* codes) {
  constexpr int kLane = kWord % 4;
  const auto chunk = Load<int8x16_t>(codes + Index{16} * (kWord / 4));
  return vdotq_laneq_s32(sum, As<int8x16_t>(weights), chunk, kLane);
}

template <typename V>
KIMI_INLINE void Pin(V& v) {
  asm("" : "+w"(v));
}

KIMI_INLINE Ints DotPairs(Ints sum, Words a, Words b) {
  const auto x = As<int16x8_t>(a);
  const auto y = As<int16x8_t>(b);
  return sum + vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}

// ---- Integer scales

KIMI_INLINE Ints DotShorts(Shorts16 a, Shorts16 b) {
  const auto x = As<int16x8x2_t>(a);
  const auto y = As<int16x8x2_t>(b);
  Ints sum{};
  Unroll<2>([&](auto i) KIMI_INLINE_LAMBDA {
    sum = vmlal_s16(sum, vget_low_s16(x.val[i]), vget_low_s16(y.val[i]));
    sum = vmlal_high_s16(sum, x.val[i], y.val[i]);
  });
  return sum;
}

template <int kGroup, int kChunk>
KIMI_INLINE Ints DotScaled(Ints sum, Bytes weights, Bytes activations, Shorts16 scales) {
  constexpr int kIndex = kChunk * 16 / kGroup;
  const int16x8_t eight = As<int16x8x2_t>(scales).val[kIndex / 8];
  const Ints four = kIndex % 8 < 4 ? vmovl_s16(vget_low_s16(eight)) : vmovl_high_s16(eight);
  const Ints dots = DotStep<Range::kSevenBits>(Ints{}, weights, activations);
  constexpr int kLane = kIndex % 4;
  return vmlaq_laneq_s32(sum, dots, four, kLane);
}

using WeightedSums = Ints;

KIMI_INLINE Ints8 ToWeights(Ints8 scales) { return scales; }

KIMI_INLINE Ints AddWeighted(Ints sums, Ints dots, Words weights) {
  return sums + dots * As<Ints>(weights);
}

}  // namespace kimi::cpu::neon
