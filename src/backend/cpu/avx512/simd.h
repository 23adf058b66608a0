// The primitives on AVX-512 with VNNI, where a vector is two units. generic/simd.h says what each
// does.
#pragma once

#include <immintrin.h>

#include "backend/cpu/kernels/vector_types.h"
#include "backend/cpu/x86/factors.h"

namespace kimi::cpu::avx512 {

inline constexpr int kIntTileRows = 6;
inline constexpr int kPanelTileRows = 8;
inline constexpr int kFloatDotInputs = 6;
inline constexpr int kPairDotInputs = 6;
constexpr int MostDirectInputs(Form form) { return form == Form::kInt8Units ? 3 : 4; }
inline constexpr bool kSignedByteCodes = false;
inline constexpr bool kHasFastPairs = true;

// ---- Conversions

KIMI_INLINE Floats LoadBf16(const void* address) {
  return As<Floats>(As<Words>(_mm512_cvtepu16_epi32(Load<__m256i>(address))) << 16);
}

KIMI_INLINE Ints LoadBytesAsInts(const void* address) {
  return As<Ints>(_mm512_cvtepu8_epi32(Load<__m128i>(address)));
}

KIMI_INLINE Halves LoadBytesAsHalves(const void* address) {
  return As<Halves>(_mm512_cvtepi8_epi16(Load<__m256i>(address)));
}

KIMI_INLINE FloatPair F16ToPair(Halves bits) {
  const auto both = As<__m512i>(bits);
  return {_mm512_cvtph_ps(_mm512_castsi512_si256(both)),
          _mm512_cvtph_ps(_mm512_extracti64x4_epi64(both, 1))};
}

KIMI_INLINE Floats SplatF16(std::uint16_t bits) {
  return _mm512_cvtph_ps(_mm256_set1_epi16(As<std::int16_t>(bits)));
}

KIMI_INLINE Halves RoundToHalves(Floats front, Floats back) {
  const __m512i packed = _mm512_packs_epi32(_mm512_cvtps_epi32(front), _mm512_cvtps_epi32(back));
  return As<Halves>(_mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), packed));
}

// ---- Unpacking codes
//
// The comparisons of addresses are settled at compile time, except in short stripes.

template <int kChunk, typename Address>
KIMI_INLINE Bytes LoadWindows(Address address) {
  const auto* second = address(kChunk / 2 + 1);
  const __m512i first = _mm512_broadcast_i32x4(Load<__m128i>(address(kChunk / 2)));
  if (second == address(kChunk / 2)) return As<Bytes>(first);
  return As<Bytes>(_mm512_mask_broadcast_i32x4(first, 0xFF00, Load<__m128i>(second)));
}

KIMI_INLINE Bytes ShuffleChunks(Bytes v, Bytes indices) {
  return As<Bytes>(_mm512_shuffle_epi8(As<__m512i>(v), As<__m512i>(indices)));
}

template <int kChunk, typename Address>
KIMI_INLINE Bytes LoadUnits(Address address) {
  return As<Bytes>(_mm512_inserti64x4(_mm512_castsi256_si512(Load<__m256i>(address(kChunk / 2))),
                                      Load<__m256i>(address(kChunk / 2 + 1)), 1));
}

template <int kChunk>
KIMI_INLINE Bytes LoadRepeated(const std::uint8_t* address) {
  return As<Bytes>(_mm512_broadcast_i64x4(Load<__m256i>(address)));
}

template <int kChunk, typename Address>
KIMI_INLINE Bytes LoadSplitNibbles(Address address) {
  const Bytes both = LoadWindows<kChunk>(address);
  return As<Bytes>(As<Words>(both) >> Words{0, 0, 0, 0, 4, 4, 4, 4, 0, 0, 0, 0, 4, 4, 4, 4}) & 15;
}

template <int kChunk, typename Address>
KIMI_INLINE Bytes LoadOrderedNibbles(Address address) {
  const std::uint8_t* first = address(kChunk / 2);
  const __m256i both = address(kChunk / 2 + 1) == first + 16
                           ? Load<__m256i>(first)
                           : _mm256_broadcastsi128_si256(Load<__m128i>(first));
  const auto pairs = As<Halves>(_mm512_cvtepu8_epi16(both));
  return As<Bytes>((pairs | pairs << 4) & 0x0F0F);
}

template <int kChunk, typename Address>
KIMI_INLINE Bytes LoadBitMasks(Address address) {
  const std::uint64_t first = Load<std::uint32_t>(address(kChunk / 2));
  const std::uint64_t second = Load<std::uint32_t>(address(kChunk / 2 + 1));
  return As<Bytes>(_mm512_movm_epi8(first | second << 32));
}

template <int kChunk>
KIMI_INLINE Bytes SelectByBits(const std::uint8_t* bits, Bytes if_set, Bytes if_clear) {
  return As<Bytes>(_mm512_mask_blend_epi8(Load<std::uint64_t>(bits + Index{2} * kChunk),
                                          As<__m512i>(if_clear), As<__m512i>(if_set)));
}

template <int kBytes, int kChunk, typename Address>
KIMI_INLINE Bytes GatherRuns(Address address) {
  const __m256i first = GatherUnit<kBytes, kChunk / 2>(address);
  const __m256i second = GatherUnit<kBytes, kChunk / 2 + 1>(address);
  return As<Bytes>(_mm512_inserti64x4(_mm512_castsi256_si512(first), second, 1));
}

template <int kBits>
KIMI_INLINE Halves ShiftOddHalves(Halves v) {
  return v >> As<Halves>((kBits << 16) - Words{});
}

template <int kBits, int kStep>
KIMI_INLINE Bytes ShiftUnits(Bytes v) {
  if constexpr (kBits == 0 && kStep == 0) return v;
  // A rotation goes either way, so the two units need not shift in the same direction.
  constexpr int kA = kBits & 31;
  constexpr int kB = (kBits + kStep) & 31;
  constexpr Ints kCounts = {kA, kA, kA, kA, kA, kA, kA, kA, kB, kB, kB, kB, kB, kB, kB, kB};
  return As<Bytes>(_mm512_rorv_epi32(As<__m512i>(v), As<__m512i>(kCounts)));
}

template <int kGroup, int kChunk>
KIMI_INLINE Floats SpreadGroups(const float* factors) {
  constexpr Ints kChunkOfLane = {0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3};
  constexpr Ints kGroups = (kChunkOfLane + kChunk) >> (kGroup / 32) & 7;
  const __m512 eight = _mm512_castps256_ps512(Load<__m256>(factors + kChunk * 16 / kGroup / 8 * 8));
  return _mm512_permutexvar_ps(As<__m512i>(kGroups), eight);
}

// ---- Transposition

KIMI_INLINE Words LoadChunks(const std::uint8_t* address, Index stride) {
  __m512i v = _mm512_broadcast_i32x4(Load<__m128i>(address));
  v = _mm512_mask_broadcast_i32x4(v, 0x00F0, Load<__m128i>(address + stride));
  v = _mm512_mask_broadcast_i32x4(v, 0x0F00, Load<__m128i>(address + 2 * stride));
  return As<Words>(_mm512_mask_broadcast_i32x4(v, 0xF000, Load<__m128i>(address + 3 * stride)));
}

KIMI_INLINE void TransposeChunks(Words (&v)[4]) {
  const __m512i low01 = _mm512_unpacklo_epi32(As<__m512i>(v[0]), As<__m512i>(v[1]));
  const __m512i high01 = _mm512_unpackhi_epi32(As<__m512i>(v[0]), As<__m512i>(v[1]));
  const __m512i low23 = _mm512_unpacklo_epi32(As<__m512i>(v[2]), As<__m512i>(v[3]));
  const __m512i high23 = _mm512_unpackhi_epi32(As<__m512i>(v[2]), As<__m512i>(v[3]));
  v[0] = As<Words>(_mm512_unpacklo_epi64(low01, low23));
  v[1] = As<Words>(_mm512_unpackhi_epi64(low01, low23));
  v[2] = As<Words>(_mm512_unpacklo_epi64(high01, high23));
  v[3] = As<Words>(_mm512_unpackhi_epi64(high01, high23));
}

// ---- Integer dot products

template <typename V>
KIMI_INLINE void Pin([[maybe_unused]] V& v) {
#ifdef __AVX512F__  // Tests also compile this file on stand-ins for the instructions.
  asm("" : "+v"(v));
#endif
}

KIMI_INLINE std::int32_t PackStart(std::int32_t front, std::int32_t back) { return front + back; }

template <Range kRange, int kTimes>
KIMI_INLINE Ints DotStart(std::int32_t start) {
  Ints starts = Splat(start);
  if constexpr (kTimes > 1) Pin(starts);  // Else the product is scalar, and its broadcast slow.
  return starts * kTimes;
}

template <Range kRange>
KIMI_INLINE Ints DotStep(Ints sum, Bytes weights, Bytes activations) {
  return As<Ints>(
      _mm512_dpbusd_epi32(As<__m512i>(sum), As<__m512i>(weights), As<__m512i>(activations)));
}

template <Range kRange, int kWord>
KIMI_INLINE Ints DotWord(Ints sum, Bytes weights, const std::int8_t* codes) {
  return DotStep<kRange>(sum, weights,
                         As<Bytes>(Splat(Load<std::int32_t>(codes + Index{4} * kWord))));
}

template <Range kRange>
KIMI_INLINE Ints DotTotal(Ints sum) {
  return sum;
}

KIMI_INLINE Ints DotPairs(Ints sum, Words a, Words b) {
  return As<Ints>(_mm512_dpwssd_epi32(As<__m512i>(sum), As<__m512i>(a), As<__m512i>(b)));
}

// ---- Integer scales

KIMI_INLINE Ints DotShorts(Shorts16 a, Shorts16 b) {
  return As<Ints>(_mm512_zextsi256_si512(_mm256_madd_epi16(As<__m256i>(a), As<__m256i>(b))));
}

template <int kGroup, int kChunk>
KIMI_INLINE Ints DotScaled(Ints sum, Bytes weights, Bytes activations, Shorts16 scales) {
  constexpr Words kChunkOfLane = {0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3};
  constexpr Words kGroups = ((kChunkOfLane + kChunk) >> (kGroup / 32)) * 0x10001;
  const __m512i spread =
      _mm512_permutexvar_epi16(As<__m512i>(kGroups), _mm512_castsi256_si512(As<__m256i>(scales)));
  const __m512i pairs = _mm512_maddubs_epi16(As<__m512i>(weights), As<__m512i>(activations));
  return DotPairs(sum, As<Words>(pairs), As<Words>(spread));
}

// Multiplying 32-bit integers is slower than converting them.
using WeightedSums = Floats;

KIMI_INLINE Floats8 ToWeights(Ints8 scales) { return ToFloats8(scales); }

KIMI_INLINE Floats AddWeighted(Floats sums, Ints dots, Words weights) {
  return sums + ToFloats(dots) * As<Floats>(weights);
}

}  // namespace kimi::cpu::avx512
