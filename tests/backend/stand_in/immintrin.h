// The AVX-512 intrinsics that the kernels use, as Intel's manual defines them, on top of the real
// header. With it their source runs on any processor with AVX2. Where there is AVX-512 as well, the
// same tests run both, and so check these definitions.
#pragma once
#pragma GCC system_header

#include_next <immintrin.h>

#include <bit>
#include <cstdint>
#include <cstring>

#include "base/numeric.h"

namespace stand_in {

using I8 = std::int8_t;
using U8 = std::uint8_t;
using I16 = std::int16_t;
using U16 = std::uint16_t;
using I32 = std::int32_t;
using U32 = std::uint32_t;
using U64 = std::uint64_t;

#define STAND_IN static __attribute__((noinline, unused))

template <typename T, typename V>
static T At(const V& v, U64 i) {
  T value;
  std::memcpy(&value, reinterpret_cast<const char*>(&v) + i * sizeof(T), sizeof(T));
  return value;
}

// The vector whose element i, of type T, is element(i).
template <typename T, typename V = __m512i, typename Element>
static V Make(Element element) {
  T values[64 / sizeof(T)];
  for (U64 i = 0; i < 64 / sizeof(T); ++i) values[i] = static_cast<T>(element(i));
  return At<V>(values, 0);
}

static inline I32 Saturate(I32 v) { return v < -32768 ? -32768 : v > 32767 ? 32767 : v; }

template <typename From, typename To, typename V>
STAND_IN __m512i Widen(V v) {
  return Make<To>([&](U64 i) { return At<From>(v, i); });
}

// `v`, over and over.
template <typename Out, typename V>
STAND_IN Out Repeat(V v) {
  return Make<U32, Out>([&](U64 i) { return At<U32>(v, i % (sizeof(V) / 4)); });
}

// `v`, and above it words of `fill`.
template <typename Out, typename V>
STAND_IN Out Extend(V v, U32 fill) {
  return Make<U32, Out>([&](U64 i) { return i < 8 ? At<U32>(v, i) : fill; });
}

template <typename T, typename V>
STAND_IN V Permute(__m512i indices, V v) {
  return Make<T, V>([&](U64 i) { return At<T>(v, At<T>(indices, i) % (64 / sizeof(T))); });
}

// Within each chunk, alternates the elements of the low or high halves.
template <typename T>
STAND_IN __m512i Unpack(__m512i a, __m512i b, U64 half) {
  constexpr U64 kCount = 16 / sizeof(T);
  return Make<T>([&](U64 i) {
    return At<T>(i % 2 == 0 ? a : b, i / kCount * kCount + half * kCount / 2 + i % kCount / 2);
  });
}

template <typename T = U32>
STAND_IN __m512i Blend(__m512i old, U64 mask, __m512i v) {
  return Make<T>([&](U64 i) { return At<T>((mask >> i & 1) != 0 ? v : old, i); });
}

template <typename T>
STAND_IN __m512i PermuteTwo(__m512i low, __m512i indices, __m512i high) {
  constexpr U64 kCount = 64 / sizeof(T);
  return Make<T>([&](U64 i) {
    return At<T>((At<T>(indices, i) & kCount) == 0 ? low : high, At<T>(indices, i) % kCount);
  });
}

template <typename T>
STAND_IN U64 Test(__m512i a, __m512i b) {
  U64 mask = 0;
  for (U64 i = 0; i < 64 / sizeof(T); ++i) mask |= U64{(At<T>(a, i) & At<T>(b, i)) != 0} << i;
  return mask;
}

STAND_IN __m512i Shuffle(__m512i v, __m512i indices) {
  return Make<U8>([&](U64 i) {
    return At<I8>(indices, i) < 0 ? 0 : At<U8>(v, i / 16 * 16 + At<U8>(indices, i) % 16);
  });
}

STAND_IN __m512i ByteMasks(U64 bits) {
  return Make<I8>([&](U64 i) { return -static_cast<int>(bits >> i & 1); });
}

STAND_IN __m512i RotateRight(__m512i v, __m512i counts) {
  return Make<U32>([&](U64 i) { return std::rotr(At<U32>(v, i), At<U32>(counts, i) % 32); });
}

STAND_IN __m512 FromF16(__m256i v) {
  return Make<float, __m512>([&](U64 i) { return _cvtsh_ss(At<U16>(v, i)); });
}

STAND_IN __m512i Round(__m512 v) {
  return Make<I32>([&](U64 i) { return _mm_cvtss_si32(_mm_set_ss(At<float>(v, i))); });
}

STAND_IN __m512i Pack(__m512i a, __m512i b) {
  return Make<I16>([&](U64 i) { return Saturate(At<I32>(i % 8 < 4 ? a : b, i / 8 * 4 + i % 4)); });
}

STAND_IN __m512i ToBf16(__m512 high, __m512 low) {
  return Make<U16>(
      [&](U64 i) { return kimi::FloatToBf16(At<float>(i < 16 ? low : high, i % 16)); });
}

template <typename A, typename B>
static U32 Dot(__m512i a, __m512i b, U64 first, U64 count) {
  U32 sum = 0;
  for (U64 i = first; i < first + count; ++i) sum += At<A>(a, i) * At<B>(b, i);
  return sum;
}

template <typename A, typename B>
STAND_IN __m512i AddDots(__m512i sums, __m512i a, __m512i b) {
  constexpr U64 kCount = 4 / sizeof(A);
  return Make<U32>([&](U64 i) { return At<U32>(sums, i) + Dot<A, B>(a, b, i * kCount, kCount); });
}

STAND_IN __m512i BytePairs(__m512i a, __m512i b) {
  return Make<I16>([&](U64 i) { return Saturate(Dot<U8, I8>(a, b, 2 * i, 2)); });
}

STAND_IN __m512 AddBf16Dots(__m512 sums, __m512bh a, __m512bh b) {
  const auto product = [&](U64 i) {
    return kimi::Bf16ToFloat(At<U16>(a, i)) * kimi::Bf16ToFloat(At<U16>(b, i));
  };
  return Make<float, __m512>(
      [&](U64 i) { return At<float>(sums, i) + product(2 * i + 1) + product(2 * i); });
}

}  // namespace stand_in

// clang-format off
#undef _mm512_extracti64x4_epi64
#undef _mm512_inserti64x4
#undef _mm512_mask_blend_epi8
#undef _mm512_mask_blend_epi16
#undef _mm512_setr_epi64
#define _mm512_broadcast_i32x4 stand_in::Repeat<__m512i>
#define _mm512_broadcast_i64x4 stand_in::Repeat<__m512i>
#define _mm512_castps256_ps512(v) stand_in::Extend<__m512>(v, ~0U)
#define _mm512_castsi256_si512(v) stand_in::Extend<__m512i>(v, ~0U)
#define _mm512_castsi512_si256(v) stand_in::At<__m256i>(v, 0)
#define _mm512_cvtepi8_epi16 stand_in::Widen<std::int8_t, std::int16_t>
#define _mm512_cvtepu8_epi16 stand_in::Widen<std::uint8_t, std::int16_t>
#define _mm512_cvtepu8_epi32 stand_in::Widen<std::uint8_t, std::int32_t>
#define _mm512_cvtepu16_epi32 stand_in::Widen<std::uint16_t, std::int32_t>
#define _mm512_cvtne2ps_pbh stand_in::ToBf16
#define _mm512_cvtph_ps stand_in::FromF16
#define _mm512_cvtps_epi32 stand_in::Round
#define _mm512_dpbf16_ps stand_in::AddBf16Dots
#define _mm512_dpbusd_epi32 stand_in::AddDots<std::uint8_t, std::int8_t>
#define _mm512_dpwssd_epi32 stand_in::AddDots<std::int16_t, std::int16_t>
#define _mm512_extracti64x4_epi64 stand_in::At<__m256i>
#define _mm512_inserti64x4(old, v, half) stand_in::Blend(old, 0xFF << 8 * (half), stand_in::Repeat<__m512i>(v))
#define _mm512_maddubs_epi16 stand_in::BytePairs
#define _mm512_mask_blend_epi8(mask, old, v) stand_in::Blend<std::uint8_t>(old, mask, v)
#define _mm512_mask_blend_epi16(mask, old, v) stand_in::Blend<std::uint16_t>(old, mask, v)
#define _mm512_mask_broadcast_i32x4(old, mask, v) stand_in::Blend(old, mask, stand_in::Repeat<__m512i>(v))
#define _mm512_movm_epi8 stand_in::ByteMasks
#define _mm512_packs_epi32 stand_in::Pack
#define _mm512_permutex2var_epi8 stand_in::PermuteTwo<std::uint8_t>
#define _mm512_permutex2var_epi16 stand_in::PermuteTwo<std::uint16_t>
#define _mm512_permutex2var_epi32 stand_in::PermuteTwo<std::uint32_t>
#define _mm512_permutexvar_epi16 stand_in::Permute<std::uint16_t>
#define _mm512_permutexvar_epi64 stand_in::Permute<std::uint64_t>
#define _mm512_permutexvar_ps stand_in::Permute<std::uint32_t>
#define _mm512_rorv_epi32 stand_in::RotateRight
#define _mm512_setr_epi64(...) (__m512i{__VA_ARGS__})
#define _mm512_shuffle_epi8 stand_in::Shuffle
#define _mm512_test_epi8_mask stand_in::Test<std::uint8_t>
#define _mm512_test_epi16_mask stand_in::Test<std::uint16_t>
#define _mm512_unpackhi_epi8(...) stand_in::Unpack<std::uint8_t>(__VA_ARGS__, 1)
#define _mm512_unpackhi_epi32(...) stand_in::Unpack<std::uint32_t>(__VA_ARGS__, 1)
#define _mm512_unpackhi_epi64(...) stand_in::Unpack<std::uint64_t>(__VA_ARGS__, 1)
#define _mm512_unpacklo_epi8(...) stand_in::Unpack<std::uint8_t>(__VA_ARGS__, 0)
#define _mm512_unpacklo_epi32(...) stand_in::Unpack<std::uint32_t>(__VA_ARGS__, 0)
#define _mm512_unpacklo_epi64(...) stand_in::Unpack<std::uint64_t>(__VA_ARGS__, 0)
#define _mm512_zextsi256_si512(v) stand_in::Extend<__m512i>(v, 0)
// clang-format on
