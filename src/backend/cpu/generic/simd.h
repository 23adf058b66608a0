// The primitives in portable vector code, for any processor. This file and chunk.h also define what
// each instruction set's simd.h must provide.
//
// Integer weights are decoded a stripe of 256 codes at a time. kChunk is the first of the stripe's
// 16 chunks that a vector holds, and a "unit" is two chunks: 32 codes.
#pragma once

#include "backend/cpu/generic/chunk.h"

namespace kimi::cpu::generic {

// The inputs in a register tile: of int8_tile.h, of panel_product.h, and of dot_product.h with
// float and with integer sums.
inline constexpr int kIntTileRows = 2;
inline constexpr int kPanelTileRows = 4;
inline constexpr int kFloatDotInputs = 2;
inline constexpr int kPairDotInputs = 1;

// With more inputs than these, decoding weights to memory pays for itself.
constexpr int MostDirectInputs(Form form) { return form == Form::kFloat ? 2 : 1; }

// Whether 8-bit weight codes are signed. All others are unsigned.
inline constexpr bool kSignedByteCodes = false;
// Whether DotPairs() does more in a given time than float arithmetic.
inline constexpr bool kHasFastPairs = false;

// ---- Conversions

KIMI_INLINE Floats SplatF16(std::uint16_t bits) { return Splat(F16ToFloat(bits)); }

KIMI_INLINE Floats8 WidenF16(Halves8 bits) {
  Floats8 out;
  for (int i = 0; i < 8; ++i) out[i] = F16ToFloat(bits[i]);
  return out;
}

// kLanes bfloat16 values.
KIMI_INLINE Floats LoadBf16(const void* address) {
  using Packed = std::uint16_t __attribute__((vector_size(8)));
  return As<Floats>(__builtin_convertvector(Load<Packed>(address), Words) << 16);
}

// 2 * kLanes bytes, each extended with its sign.
KIMI_INLINE Halves LoadBytesAsHalves(const void* address) {
  using Packed = std::int8_t __attribute__((vector_size(8)));
  return __builtin_convertvector(Load<Packed>(address), Halves);
}

KIMI_INLINE FloatPair F16ToPair(Halves bits) {
  const Floats8 v = WidenF16(bits);
  return {Floats{v[0], v[1], v[2], v[3]}, Floats{v[4], v[5], v[6], v[7]}};
}

// ---- Unpacking codes

// Each index, which is below 16, picks a byte from the same chunk of `v`.
__attribute__((noinline)) inline Bytes ShuffleChunks(Bytes v, Bytes indices) {
  Bytes out;
  for (int i = 0; i < 16; ++i) out[i] = v[indices[i]];
  return out;
}

// ---- Integer dot products

// Each lane sums products of four weight codes and four signed activation codes. A
// running sum has a form of the instruction set's choosing, and covers at most one group.
template <Range kRange>
KIMI_INLINE Ints DotStep(Ints sum, Bytes weights, Bytes activations) {
  using Shorts = std::int16_t __attribute__((vector_size(16)));
  const auto w = As<Halves>(weights);
  const auto a = As<Halves>(activations);
  // One product fits in 16 bits; a sum of two may not.
  const auto even = As<Words>(As<Shorts>(w & 255) * (As<Shorts>(a << 8) >> 8));
  const auto odd = As<Words>(As<Shorts>(w >> 8) * (As<Shorts>(a) >> 8));
  return sum + (As<Ints>(even << 16) >> 16) + (As<Ints>(even) >> 16) + (As<Ints>(odd << 16) >> 16) +
         (As<Ints>(odd) >> 16);
}

// The same, with one word of a group's activation codes in every lane.
template <Range kRange, int kWord>
KIMI_INLINE Ints DotWord(Ints sum, Bytes weights, const std::int8_t* codes) {
  return DotStep<kRange>(sum, weights,
                         As<Bytes>(Splat(Load<std::int32_t>(codes + Index{4} * kWord))));
}

// Keeps a vector in a register, and the compiler from reordering a chain of sums into a tree.
template <typename V>
KIMI_INLINE void Pin(V& /*v*/) {}

// Each lane sums the two products of its signed halves.
KIMI_INLINE Ints DotPairs(Ints sum, Words a, Words b) {
  return sum + (As<Ints>(a << 16) >> 16) * (As<Ints>(b << 16) >> 16) +
         (As<Ints>(a) >> 16) * (As<Ints>(b) >> 16);
}

// ---- Integer scales

// The products, spread over the lanes in any way.
KIMI_INLINE Ints DotShorts(Shorts16 a, Shorts16 b) {
  Ints sum{};
  for (int i = 0; i < 16; ++i) sum[i % 4] += a[i] * b[i];
  return sum;
}

// Adds the products of codes of less than 8 bits, each times the scale of its group, to plain
// integers.
template <int kGroup, int kChunk>
KIMI_INLINE Ints DotScaled(Ints sum, Bytes weights, Bytes activations, Shorts16 scales) {
  return sum + DotStep<Range::kSevenBits>(Ints{}, weights, activations) *
                   std::int32_t{scales[kChunk * 16 / kGroup]};
}

// Sums of running dot products, each times an integer scale that ToWeights() has made a word of.
using WeightedSums = Floats;

KIMI_INLINE Floats8 ToWeights(Ints8 scales) { return ToFloats8(scales); }

KIMI_INLINE Floats AddWeighted(Floats sums, Ints dots, Words weights) {
  return sums + ToFloats(dots) * As<Floats>(weights);
}

}  // namespace kimi::cpu::generic
