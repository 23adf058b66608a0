// The primitives on a stripe's scales, which AVX2 and AVX-512 share. generic/simd.h says what each
// does.
#pragma once

#include <immintrin.h>

#include "backend/cpu/kernels/vector_types.h"

namespace kimi::cpu::KIMI_ISA {

KIMI_INLINE Floats8 WidenF16(Halves8 bits) { return _mm256_cvtph_ps(As<__m128i>(bits)); }

KIMI_INLINE Floats8 WidenBf16(Halves8 bits) {
  return As<Floats8>(_mm256_slli_epi32(_mm256_cvtepu16_epi32(As<__m128i>(bits)), 16));
}

KIMI_INLINE Shorts16 WidenBytes(Bytes16 bytes) {
  return As<Shorts16>(_mm256_cvtepi8_epi16(As<__m128i>(bytes)));
}

template <int kHalf>
KIMI_INLINE Ints8 WidenShorts(Shorts16 shorts) {
  const auto both = As<__m256i>(shorts);
  return As<Ints8>(_mm256_cvtepi16_epi32(kHalf == 0 ? _mm256_castsi256_si128(both)
                                                    : _mm256_extracti128_si256(both, 1)));
}

KIMI_INLINE Ints8 RoundToInts(Floats8 values) { return As<Ints8>(_mm256_cvtps_epi32(values)); }

KIMI_INLINE void StoreAsBytes(std::int8_t* out, const Ints8 (&values)[4]) {
  const __m256i front = _mm256_packs_epi32(As<__m256i>(values[0]), As<__m256i>(values[1]));
  const __m256i back = _mm256_packs_epi32(As<__m256i>(values[2]), As<__m256i>(values[3]));
  // Packing works within chunks, which leaves the words in this order.
  const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
  Store(out, _mm256_permutevar8x32_epi32(_mm256_packs_epi16(front, back), order));
}

// GatherRuns() for one unit, or kCount runs of it. A broadcast is only a load, and any vector port
// can blend, so this beats both inserting and the gather instructions.
template <int kBytes, int kUnit, int kFirst = 0, int kCount = 32 / kBytes, typename Address>
KIMI_INLINE __m256i GatherUnit(const Address& address) {
  if constexpr (kCount == 1) {
    const void* run = address(kUnit * 32 / kBytes + kFirst);
    return kBytes == 4 ? As<__m256i>(_mm256_broadcast_ss(static_cast<const float*>(run)))
                       : As<__m256i>(_mm256_broadcast_sd(static_cast<const double*>(run)));
  } else {
    constexpr int kSecond = kFirst + kCount / 2;
    constexpr int kMask = 0xFF << kSecond * kBytes / 4 & 0xFF;
    const __m256i front = GatherUnit<kBytes, kUnit, kFirst, kCount / 2>(address);
    const __m256i back = GatherUnit<kBytes, kUnit, kSecond, kCount / 2>(address);
    return _mm256_blend_epi32(front, back, kMask);
  }
}

}  // namespace kimi::cpu::KIMI_ISA
