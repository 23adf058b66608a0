// The primitives on AVX2, where a vector is one unit. generic/simd.h says what each does.
#pragma once

#include <immintrin.h>

#include "backend/cpu/kernels/vector_types.h"
#include "backend/cpu/x86/factors.h"

namespace kimi::cpu::avx2 {

inline constexpr int kIntTileRows = 4;
inline constexpr int kPanelTileRows = 6;
inline constexpr int kFloatDotInputs = 3;
inline constexpr int kPairDotInputs = 2;
constexpr int MostDirectInputs(Form form) { return form == Form::kInt8Units ? 3 : 4; }
inline constexpr bool kSignedByteCodes = true;
inline constexpr bool kHasFastPairs = true;

// ---- Conversions

KIMI_INLINE Floats LoadBf16(const void* address) { return WidenBf16(Load<Halves8>(address)); }

KIMI_INLINE Ints LoadBytesAsInts(const void* address) {
  return As<Ints>(_mm256_cvtepu8_epi32(_mm_loadu_si64(address)));
}

KIMI_INLINE Halves LoadBytesAsHalves(const void* address) {
  return As<Halves>(_mm256_cvtepi8_epi16(Load<__m128i>(address)));
}

KIMI_INLINE FloatPair F16ToPair(Halves bits) {
  // From memory, the conversion needs no shuffle.
  __m128i halves[2];
  Store(halves, bits);
  KeepInMemory(halves);
  return {_mm256_cvtph_ps(halves[0]), _mm256_cvtph_ps(halves[1])};
}

KIMI_INLINE Floats SplatF16(std::uint16_t bits) {
  return _mm256_cvtph_ps(_mm_set1_epi16(As<std::int16_t>(bits)));
}

KIMI_INLINE Halves RoundToHalves(Floats front, Floats back) {
  const __m256i packed = _mm256_packs_epi32(_mm256_cvtps_epi32(front), _mm256_cvtps_epi32(back));
  return As<Halves>(_mm256_permute4x64_epi64(packed, 0xD8));
}

// ---- Unpacking codes

template <int kChunk, typename Address>
KIMI_INLINE Bytes LoadWindows(Address address) {
  return As<Bytes>(_mm256_broadcastsi128_si256(Load<__m128i>(address(kChunk / 2))));
}

KIMI_INLINE Bytes ShuffleChunks(Bytes v, Bytes indices) {
  return As<Bytes>(_mm256_shuffle_epi8(As<__m256i>(v), As<__m256i>(indices)));
}

template <int kChunk, typename Address>
KIMI_INLINE Bytes LoadUnits(Address address) {
  return Load<Bytes>(address(kChunk / 2));
}

template <int kChunk>
KIMI_INLINE Bytes LoadRepeated(const std::uint8_t* address) {
  return Load<Bytes>(address);
}

template <int kChunk, typename Address>
KIMI_INLINE Bytes LoadSplitNibbles(Address address) {
  const auto twice = As<Words>(LoadWindows<kChunk>(address));
  return As<Bytes>(twice >> Words{0, 0, 0, 0, 4, 4, 4, 4}) & 15;
}

template <int kChunk, typename Address>
KIMI_INLINE Bytes LoadOrderedNibbles(Address address) {
  const auto pairs = As<Halves>(_mm256_cvtepu8_epi16(Load<__m128i>(address(kChunk / 2))));
  return As<Bytes>((pairs | pairs << 4) & 0x0F0F);
}

template <int kChunk, typename Address>
KIMI_INLINE Bytes LoadBitMasks(Address address) {
  const __m256i bits = _mm256_set1_epi32(Load<std::int32_t>(address(kChunk / 2)));
  constexpr long long kOnes = 0x0101010101010101;
  const __m256i bytes =
      _mm256_shuffle_epi8(bits, _mm256_setr_epi64x(0, kOnes, 2 * kOnes, 3 * kOnes));
  const __m256i bit = _mm256_set1_epi64x(As<long long>(0x8040201008040201));
  return As<Bytes>(_mm256_cmpeq_epi8(bytes & bit, bit));
}

template <int kChunk>
KIMI_INLINE Bytes SelectByBits(const std::uint8_t* bits, Bytes if_set, Bytes if_clear) {
  const Bytes masks =
      LoadBitMasks<kChunk>([=](Index unit) KIMI_INLINE_LAMBDA { return bits + 4 * unit; });
  return As<Bytes>(
      _mm256_blendv_epi8(As<__m256i>(if_clear), As<__m256i>(if_set), As<__m256i>(masks)));
}

template <int kBytes, int kChunk, typename Address>
KIMI_INLINE Bytes GatherRuns(Address address) {
  return As<Bytes>(GatherUnit<kBytes, kChunk / 2>(address));
}

template <int kBits>
KIMI_INLINE Halves ShiftOddHalves(Halves v) {
  return As<Halves>(_mm256_blend_epi16(As<__m256i>(v), As<__m256i>(v >> kBits), 0xAA));
}

template <int kBits, int kStep>
KIMI_INLINE Bytes ShiftUnits(Bytes v) {
  if constexpr (kBits >= 0) return As<Bytes>(As<Words>(v) >> kBits);
  return As<Bytes>(As<Words>(v) << (-kBits & 31));
}

template <int kGroup, int kChunk>
KIMI_INLINE Floats SpreadGroups(const float* factors) {
  if constexpr (kGroup == 32) return Splat(factors[kChunk / 2]);
  return _mm256_blend_ps(Splat(factors[kChunk]), Splat(factors[kChunk + 1]), 0xF0);
}

// ---- Transposition

KIMI_INLINE Words LoadChunks(const std::uint8_t* address, Index stride) {
  return As<Words>(_mm256_inserti128_si256(_mm256_castsi128_si256(Load<__m128i>(address)),
                                           Load<__m128i>(address + stride), 1));
}

KIMI_INLINE void TransposeChunks(Words (&v)[4]) {
  const __m256i low01 = _mm256_unpacklo_epi32(As<__m256i>(v[0]), As<__m256i>(v[1]));
  const __m256i high01 = _mm256_unpackhi_epi32(As<__m256i>(v[0]), As<__m256i>(v[1]));
  const __m256i low23 = _mm256_unpacklo_epi32(As<__m256i>(v[2]), As<__m256i>(v[3]));
  const __m256i high23 = _mm256_unpackhi_epi32(As<__m256i>(v[2]), As<__m256i>(v[3]));
  v[0] = As<Words>(_mm256_unpacklo_epi64(low01, low23));
  v[1] = As<Words>(_mm256_unpackhi_epi64(low01, low23));
  v[2] = As<Words>(_mm256_unpacklo_epi64(high01, high23));
  v[3] = As<Words>(_mm256_unpackhi_epi64(high01, high23));
}

// ---- Integer dot products
//
// With narrow codes, a running sum is two 16-bit halves, so that a step is two instructions. The
// halves may wrap on the way, but end in range.

KIMI_INLINE std::int32_t PackStart(std::int32_t front, std::int32_t back) {
  return As<std::int32_t>((As<std::uint32_t>(front) & 0xFFFF) | As<std::uint32_t>(back) << 16);
}

template <Range kRange, int kTimes>
KIMI_INLINE Ints DotStart(std::int32_t start) {
  if constexpr (kRange != Range::kNarrow && kTimes != 0) {
    return As<Ints>(_mm256_madd_epi16(_mm256_set1_epi32(start), _mm256_set1_epi16(kTimes)));
  }
  return As<Ints>(As<Halves>(Splat(start)) * std::uint16_t{kTimes});
}

KIMI_INLINE Ints AddHalves(__m256i halves) {
  return As<Ints>(_mm256_madd_epi16(halves, _mm256_set1_epi16(1)));
}

template <Range kRange>
KIMI_INLINE Ints DotStep(Ints sum, Bytes weights, Bytes activations) {
  const auto w = As<__m256i>(weights);
  const auto a = As<__m256i>(activations);
  // Unsigned 8-bit weights would saturate the pairwise sum, so their sign moves to the activation.
  if constexpr (kRange == Range::kEightBits) {
    return sum + AddHalves(_mm256_maddubs_epi16(_mm256_abs_epi8(w), _mm256_sign_epi8(a, w)));
  }
  if constexpr (kRange == Range::kSevenBits) return sum + AddHalves(_mm256_maddubs_epi16(w, a));
  return As<Ints>(As<Halves>(sum) + As<Halves>(_mm256_maddubs_epi16(w, a)));
}

template <Range kRange, int kWord>
KIMI_INLINE Ints DotWord(Ints sum, Bytes weights, const std::int8_t* codes) {
  return DotStep<kRange>(sum, weights,
                         As<Bytes>(Splat(Load<std::int32_t>(codes + Index{4} * kWord))));
}

template <Range kRange>
KIMI_INLINE Ints DotTotal(Ints sum) {
  return kRange == Range::kNarrow ? AddHalves(As<__m256i>(sum)) : sum;
}

template <typename V>
KIMI_INLINE void Pin(V& v) {
  asm("" : "+x"(v));
}

KIMI_INLINE Ints DotPairs(Ints sum, Words a, Words b) {
  // The codes of a row that is not finite are arbitrary, so the sum may wrap.
  sum = As<Ints>(As<Words>(sum) + As<Words>(_mm256_madd_epi16(As<__m256i>(a), As<__m256i>(b))));
  Pin(sum);
  return sum;
}

// ---- Integer scales

KIMI_INLINE Ints DotShorts(Shorts16 a, Shorts16 b) {
  return As<Ints>(_mm256_madd_epi16(As<__m256i>(a), As<__m256i>(b)));
}

template <int kGroup, int kChunk>
KIMI_INLINE Ints DotScaled(Ints sum, Bytes weights, Bytes activations, Shorts16 scales) {
  constexpr int kFront = kChunk * 16 / kGroup;
  constexpr int kBack = (kChunk + 1) * 16 / kGroup;
  const auto bytes_of = [](int group) {
    return 0x0100010001000100 + group % 8 * 0x0202020202020202;
  };
  const auto all = As<__m256i>(scales);
  const __m256i eight = _mm256_permute2x128_si256(all, all, kFront < 8 ? 0x00 : 0x11);
  const __m256i spread = _mm256_shuffle_epi8(
      eight,
      _mm256_setr_epi64x(bytes_of(kFront), bytes_of(kFront), bytes_of(kBack), bytes_of(kBack)));
  const __m256i pairs = _mm256_maddubs_epi16(As<__m256i>(weights), As<__m256i>(activations));
  return DotPairs(sum, As<Words>(pairs), As<Words>(spread));
}

using WeightedSums = Ints;

// A scale stands in both halves of a word, so that one instruction weighs and adds a sum's halves.
KIMI_INLINE Words ToWeights(Ints8 scales) {
  const auto words = As<__m256i>(scales);
  return As<Words>(_mm256_blend_epi16(words, _mm256_slli_epi32(words, 16), 0xAA));
}

KIMI_INLINE Ints AddWeighted(Ints sums, Ints dots, Words weights) {
  return sums + As<Ints>(_mm256_madd_epi16(As<__m256i>(dots), As<__m256i>(weights)));
}

}  // namespace kimi::cpu::avx2
