// The primitives in portable vector code, for any processor. This file also defines what each
// instruction set's simd.h must provide.
//
// Integer weights are decoded a stripe of 256 codes at a time. kChunk is the first of the stripe's
// 16 chunks that a vector holds, and a "unit" is two chunks: 32 codes.
#pragma once

#include "backend/cpu/kernels/vector_types.h"

namespace kimi::cpu::generic {

// The rows of activations in a register tile, which is two vectors wide.
inline constexpr int kIntTileRows = 2;
inline constexpr int kFloatTileRows = 4;

// With more inputs than these, unpacking weights into panels pays for itself.
inline constexpr int kMostDirectIntInputs = 1;
inline constexpr int kMostDirectFloatInputs = 2;

// Whether 8-bit weight codes are signed. All others are unsigned.
inline constexpr bool kSignedByteCodes = false;

// ---- Conversions

KIMI_INLINE float WidenF16(std::uint16_t bits) { return F16ToFloat(bits); }

KIMI_INLINE Floats8 WidenF16(Halves8 bits) {
  Floats8 out;
  for (int i = 0; i < 8; ++i) out[i] = F16ToFloat(bits[i]);
  return out;
}

KIMI_INLINE Floats8 WidenBf16(Halves8 bits) {
  return As<Floats8>(__builtin_convertvector(bits, Ints8) << 16);
}

// Eight signed bytes.
KIMI_INLINE Ints8 WidenBytes(std::uint64_t bytes) {
  using Packed = std::int8_t __attribute__((vector_size(8)));
  return __builtin_convertvector(As<Packed>(bytes), Ints8);
}

// kLanes bfloat16 values.
KIMI_INLINE Floats LoadBf16(const void* address) {
  using Packed = std::uint16_t __attribute__((vector_size(8)));
  return As<Floats>(__builtin_convertvector(Load<Packed>(address), Words) << 16);
}

// kLanes unsigned bytes.
KIMI_INLINE Ints LoadBytesAsInts(const void* address) {
  using Packed = std::uint8_t __attribute__((vector_size(4)));
  return __builtin_convertvector(Load<Packed>(address), Ints);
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

// To the nearest, ties to even, for magnitudes below 2^22.
KIMI_INLINE Ints8 RoundToInts(Floats8 values) {
  return As<Ints8>(values + 0x1.8p23F) - As<std::int32_t>(0x1.8p23F);
}

// Stores 32 values that fit in signed bytes.
KIMI_INLINE void StoreAsBytes(std::int8_t* out, const Ints8 (&values)[4]) {
  for (int i = 0; i < 32; ++i) out[i] = static_cast<std::int8_t>(values[i / 8][i % 8]);
}

// ---- Unpacking codes

// Each unit is the 32 bytes at address(unit).
template <int kChunk, typename Address>
KIMI_INLINE Bytes LoadUnits(Address address) {
  return Load<Bytes>(address(kChunk / 2) + kChunk % 2 * 16);
}

// Each unit is the same 32 bytes.
template <int kChunk>
KIMI_INLINE Bytes LoadRepeated(const std::uint8_t* address) {
  return Load<Bytes>(address + Index{kChunk} % 2 * 16);
}

// Each unit is the 16 low nibbles at address(unit), then the 16 high ones.
template <int kChunk, typename Address>
KIMI_INLINE Bytes LoadSplitNibbles(Address address) {
  return As<Bytes>(Load<Words>(address(kChunk / 2)) >> (kChunk % 2 * 4)) & 15;
}

// Each unit is the 32 nibbles at address(unit), low before high.
template <int kChunk, typename Address>
KIMI_INLINE Bytes LoadOrderedNibbles(Address address) {
  const Halves pairs = LoadBytesAsHalves(address(kChunk / 2) + kChunk % 2 * 8) & 255;
  return As<Bytes>(pairs | pairs << 4) & 15;
}

// Each unit is the 32 bits at address(unit), as bytes of all zeros or all ones.
template <int kChunk, typename Address>
KIMI_INLINE Bytes LoadBitMasks(Address address) {
  const std::uint8_t* bits = address(kChunk / 2) + kChunk % 2 * 2;
  constexpr Bytes kBit = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
  const std::uint32_t low = bits[0] * 0x01010101U;
  const std::uint32_t high = bits[1] * 0x01010101U;
  return As<Bytes>((As<Bytes>(Words{low, low, high, high}) & kBit) != 0);
}

// Shifts the vector's first unit right by kBits and a second one by kBits + kStep; left, if that is
// negative. The bits that enter a byte are unspecified.
template <int kBits, int kStep>
KIMI_INLINE Bytes ShiftUnits(Bytes v) {
  if constexpr (kBits >= 0) return As<Bytes>(As<Words>(v) >> kBits);
  return As<Bytes>(As<Words>(v) << (-kBits & 31));
}

// For each 32-bit lane, the factor of the group of kGroup codes that the lane's codes are in.
template <int kGroup, int kChunk>
KIMI_INLINE Floats Spread(const float* factors) {
  return Splat(factors[kChunk * 16 / kGroup]);
}

// ---- Transposition

// Chunk i of the vector is the 16 bytes at address + i * stride.
KIMI_INLINE Words LoadChunks(const std::uint8_t* address, Index /*stride*/) {
  return Load<Words>(address);
}

// Transposes the 4 x 4 words that four vectors hold in each chunk.
KIMI_INLINE void TransposeChunks(Words (&v)[4]) {
  const Words low01 = __builtin_shufflevector(v[0], v[1], 0, 4, 1, 5);
  const Words high01 = __builtin_shufflevector(v[0], v[1], 2, 6, 3, 7);
  const Words low23 = __builtin_shufflevector(v[2], v[3], 0, 4, 1, 5);
  const Words high23 = __builtin_shufflevector(v[2], v[3], 2, 6, 3, 7);
  v[0] = __builtin_shufflevector(low01, low23, 0, 1, 4, 5);
  v[1] = __builtin_shufflevector(low01, low23, 2, 3, 6, 7);
  v[2] = __builtin_shufflevector(high01, high23, 0, 1, 4, 5);
  v[3] = __builtin_shufflevector(high01, high23, 2, 3, 6, 7);
}

// ---- Integer dot products
//
// Each lane sums products of four weight codes of kBits bits and four signed activation codes. A
// running sum has a form of the instruction set's choosing, and covers at most one group.

// GroupTerms::code_sum, from the sums of the codes at positions 0 and 1, and 2 and 3, modulo 4.
KIMI_INLINE std::int32_t PackCodeSum(std::int32_t front, std::int32_t back) { return front + back; }

// The running sum that makes the products those of (weight - kZero).
template <int kZero>
KIMI_INLINE Ints DotStart(std::int32_t code_sum) {
  return Splat(code_sum * kZero);
}

template <int kBits>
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

// A running sum as plain integers.
template <int kBits>
KIMI_INLINE Ints DotTotal(Ints sum) {
  return sum;
}

// Keeps the compiler from reordering a chain of sums into a tree, which would spill registers.
KIMI_INLINE void Pin(Ints& /*sum*/) {}

}  // namespace kimi::cpu::generic
