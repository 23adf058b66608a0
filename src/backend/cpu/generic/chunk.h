// The primitives that any processor with vectors of one chunk does well in portable code.
#pragma once

#include "backend/cpu/kernels/vector_types.h"

namespace kimi::cpu::KIMI_ISA {

// Alternates the bytes of the front or back halves of two vectors.
template <int kHalf>
KIMI_INLINE Bytes Zip(Bytes a, Bytes b) {
  constexpr int k = 8 * kHalf;
  return __builtin_shufflevector(a, b, k, k + 16, k + 1, k + 17, k + 2, k + 18, k + 3, k + 19,
                                 k + 4, k + 20, k + 5, k + 21, k + 6, k + 22, k + 7, k + 23);
}

// ---- Conversions

KIMI_INLINE Floats8 WidenBf16(Halves8 bits) {
  return As<Floats8>(__builtin_convertvector(bits, Ints8) << 16);
}

KIMI_INLINE Shorts16 WidenBytes(Bytes16 bytes) { return __builtin_convertvector(bytes, Shorts16); }

// The first or last eight.
template <int kHalf>
KIMI_INLINE Ints8 WidenShorts(Shorts16 shorts) {
  constexpr int k = 8 * kHalf;
  return __builtin_convertvector(
      __builtin_shufflevector(shorts, shorts, k, k + 1, k + 2, k + 3, k + 4, k + 5, k + 6, k + 7),
      Ints8);
}

// kLanes unsigned bytes.
KIMI_INLINE Ints LoadBytesAsInts(const void* address) {
  using Packed = std::uint8_t __attribute__((vector_size(4)));
  return __builtin_convertvector(Load<Packed>(address), Ints);
}

// To the nearest, ties to even, for magnitudes below 2^22.
KIMI_INLINE Ints8 RoundToInts(Floats8 values) {
  // Fused with a product before it, the sum would round near-ties otherwise.
  KeepInMemory(values);
  return As<Ints8>(values + 0x1.8p23F) - As<std::int32_t>(0x1.8p23F);
}

// Likewise, for values that fit in signed halves.
KIMI_INLINE Halves RoundToHalves(Floats front, Floats back) {
  return __builtin_shufflevector(As<Halves>(front + 0x1.8p23F), As<Halves>(back + 0x1.8p23F), 0, 2,
                                 4, 6, 8, 10, 12, 14);
}

// Stores 32 values that fit in signed bytes.
KIMI_INLINE void StoreAsBytes(std::int8_t* out, const Ints8 (&values)[4]) {
  using Packed = std::int8_t __attribute__((vector_size(8)));
  for (int i = 0; i < 4; ++i) Store(out + 8 * i, __builtin_convertvector(values[i], Packed));
}

// ---- Unpacking codes

// Both chunks of each unit are the 16 bytes at address(unit).
template <int kChunk, typename Address>
KIMI_INLINE Bytes LoadWindows(Address address) {
  return Load<Bytes>(address(kChunk / 2));
}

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
  const auto low = Load<Bytes>(address(kChunk / 2)) & 15;
  const auto high = Load<Bytes>(address(kChunk / 2)) >> 4;
  return Zip<kChunk % 2>(low, high);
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

// Chooses each byte by its bit among the 256 of a stripe.
template <int kChunk>
KIMI_INLINE Bytes SelectByBits(const std::uint8_t* bits, Bytes if_set, Bytes if_clear) {
  const Bytes masks =
      LoadBitMasks<kChunk>([=](Index unit) KIMI_INLINE_LAMBDA { return bits + 4 * unit; });
  return (masks & if_set) | (~masks & if_clear);
}

// The stripe is made of runs of kBytes, which is 4 or 8. Run i is at address(i).
template <int kBytes, int kChunk, typename Address>
KIMI_INLINE Bytes GatherRuns(Address address) {
  constexpr int kFirst = 16 * kChunk / kBytes;
  const auto word = [&](int i)
                        KIMI_INLINE_LAMBDA { return Load<std::uint32_t>(address(kFirst + i)); };
  if constexpr (kBytes == 4) return As<Bytes>(Words{word(0), word(1), word(2), word(3)});
  return As<Bytes>(
      JoinBytes(Load<std::uint64_t>(address(kFirst)), Load<std::uint64_t>(address(kFirst + 1))));
}

// To the right.
template <int kBits>
KIMI_INLINE Halves ShiftOddHalves(Halves v) {
  return __builtin_shufflevector(v, v >> kBits, 0, 9, 2, 11, 4, 13, 6, 15);
}

// Shifts the vector's first unit right by kBits and a second one by kBits + kStep; left, if that is
// negative. The bits that enter a byte are unspecified.
template <int kBits, int kStep>
KIMI_INLINE Bytes ShiftUnits(Bytes v) {
  if constexpr (kBits >= 0) return As<Bytes>(As<Words>(v) >> kBits);
  return As<Bytes>(As<Words>(v) << (-kBits & 31));
}

// For each 32-bit lane, the factor of the group of 16 or 32 that the lane's codes are in.
template <int kGroup, int kChunk>
KIMI_INLINE Floats SpreadGroups(const float* factors) {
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

// ---- Running dot products that are plain 32-bit integers

// A group's start, from the parts that belong to positions 0 and 1, and 2 and 3, modulo 4.
KIMI_INLINE std::int32_t PackStart(std::int32_t front, std::int32_t back) { return front + back; }

// The running sum that is kTimes a start.
template <Range kRange, int kTimes>
KIMI_INLINE Ints DotStart(std::int32_t start) {
  return Splat(start) * kTimes;
}

// A running sum as plain integers.
template <Range kRange>
KIMI_INLINE Ints DotTotal(Ints sum) {
  return sum;
}

}  // namespace kimi::cpu::KIMI_ISA
