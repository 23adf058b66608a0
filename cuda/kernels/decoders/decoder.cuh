// What a decoder is, and the steps that several have in common. All kernels share the decoders.
//
// A group of 32 columns has four parts, in the order that Layout::run gives. `row` is in global or
// shared memory, aligned to Layout::lane_bytes. Decoders keep no state: where a loop over groups or
// parts is unrolled, the compiler shares their loads and scales, and folds their offsets.
//
//   Values(row, group, c, out)       The eight values of part c, exact, before any separate scale.
//   Fragment(row, scales, group, c)  Optional: a quicker way to them, scaled and rounded to bf16.
//                                    `scales` are the separate ones, from group 0 on.
//   Unit(scales, group, c)           Optional, together: the two steps of Fragment(), for a kernel
//   Part(codes, unit)                that loads the codes of eight neighbours in its own way.
//   SumScale(matrix, row)            Optional: a factor that Fragment() leaves to the row's sum.
//   kPicksLevels                     Optional: says that Fragment() uses a LevelTable().
#pragma once

#include "backend/cuda_layout.h"
#include "cuda/kernels/ptx.cuh"

namespace kimi::cuda {

using Bytes = const std::uint8_t*;
using Octet = float[8];

template <Encoding>
struct Decoder;

template <Encoding kOf>
concept ScalesSums = requires {
  &Decoder<kOf>::SumScale;
};

template <Encoding kOf>
concept PicksLevels = Decoder<kOf>::kPicksLevels;

template <Encoding kOf>
__device__ inline uint4 Fragment(Bytes row, Bytes scales, int group, int c) {
  if constexpr (requires { Decoder<kOf>::Fragment(row, scales, group, c); }) {
    return Decoder<kOf>::Fragment(row, scales, group, c);
  } else {
    Octet values;
    Decoder<kOf>::Values(row, group, c, values);
    return PackBf16(values);
  }
}

namespace decode {

inline constexpr std::uint32_t kEachByte = 0x01010101;

__device__ inline std::uint32_t Word(Bytes at) {
  return *reinterpret_cast<const std::uint32_t*>(at);
}
__device__ inline std::uint32_t Half(Bytes at) {
  return *reinterpret_cast<const std::uint16_t*>(at);
}

// Word `c` from `offset`, at any alignment.
__device__ inline std::uint32_t Word(Bytes row, int offset, int c) {
  const Bytes at = row + offset + 4 * c;
  const int skew = offset % 4;
  if (skew == 0) return Word(at);
  if (skew == 2) return Permute(Half(at), Half(at + 2), 0x5410);
  return Permute(Word(at - skew), Word(at - skew + 4), 0x3210 + 0x1111 * skew);
}

// These load 8 and 16 bytes with one instruction. Given a vector type, the compiler may load its
// words apart, or only some of them, and those meet in the banks where the whole does not.
__device__ inline uint2 TwoWords(Bytes at) {
  auto bits = *reinterpret_cast<const std::uint64_t*>(at);
  asm("" : "+l"(bits));
  return {static_cast<std::uint32_t>(bits), static_cast<std::uint32_t>(bits >> 32)};
}
__device__ inline uint4 FourWords(Bytes at) {
  const auto bits = *reinterpret_cast<const __uint128_t*>(at);
  auto low = static_cast<std::uint64_t>(bits);
  auto high = static_cast<std::uint64_t>(bits >> 64);
  asm("" : "+l"(low), "+l"(high));
  return {static_cast<std::uint32_t>(low), static_cast<std::uint32_t>(low >> 32),
          static_cast<std::uint32_t>(high), static_cast<std::uint32_t>(high >> 32)};
}

// Word `c` of a group of 32 nibbles, which is loaded whole.
__device__ inline std::uint32_t WordOfGroup(Bytes row, int group, int c) {
  const uint4 words = FourWords(row + 16 * group);
  return c == 0 ? words.x : c == 1 ? words.y : c == 2 ? words.z : words.w;
}

// Item `i` of two. If all lanes loaded the same item of their pairs, they would use only half the
// banks. So each loads both, and those of odd rows start with the second.
template <typename T>
__device__ inline T OneOfPair(Bytes pair, int i) {
  const unsigned odd = threadIdx.x / 4 % 2;
  const T one = reinterpret_cast<const T*>(pair)[odd];
  const T other = reinterpret_cast<const T*>(pair)[odd ^ 1];
  return odd == i ? one : other;
}

template <Encoding kOf>
__device__ inline Bytes BlockOf(Bytes row, int group) {
  constexpr Layout kLayout = LayoutOf(kOf);
  return row + group / (kLayout.block_cols / kGroupCols) * kLayout.block_bytes;
}

// Field `position`, of `kBits` bits, of each byte, moved to bit `kTo` of that byte.
template <int kBits, int kTo = 0>
__device__ inline std::uint32_t Fields(std::uint32_t word, int position) {
  const int from = kBits * position;
  return (from >= kTo ? word >> (from - kTo) : word << (kTo - from)) &
         (((1U << kBits) - 1) << kTo) * kEachByte;
}

// 128 plus byte `i`, which is below 128, made by placing it in a mantissa. The instruction that
// converts integers is several times slower.
__device__ inline float Plus128(std::uint32_t codes, int i) {
  return __uint_as_float(Permute(codes, 0x43000000, 0x7044 | i << 8));
}

// unit * (byte i - zero). Exact for a `unit` of up to 18 significant bits.
__device__ inline float Scaled(std::uint32_t codes, int i, float unit, float zero = 0) {
  return fmaf(Plus128(codes, i), unit, -(128 + zero) * unit);
}

// unit * signed byte i. Exact for a `unit` that is a binary16 times an integer of up to 5 bits.
__device__ inline float ScaledSigned(std::uint32_t codes, int i, float unit) {
  const float biased = __uint_as_float(Permute(codes ^ 0x80808080, 0x47000000, 0x7404 | i << 4));
  return fmaf(biased, unit, -(32768.0F + 128) * unit);
}

__device__ inline void Symmetric(std::uint32_t codes, float scale, float zero, float* out) {
#pragma unroll
  for (int i = 0; i < 4; ++i) out[i] = Scaled(codes, i, scale, zero);
}

__device__ inline void WithMinimum(std::uint32_t codes, float scale, float minimum, float* out) {
#pragma unroll
  for (int i = 0; i < 4; ++i) out[i] = fmaf(Plus128(codes, i) - 128, scale, -minimum);
}

// a * b on pairs of bf16, rounded once.
__device__ inline std::uint32_t Times(std::uint32_t a, std::uint32_t b) {
  return FmaBf16(a, b, 0x80008000);
}

// A pair of bf16 that each hold 128 plus a nibble, less 136.
__device__ inline std::uint32_t Less136(std::uint32_t pair) {
  return FmaBf16(pair, 0x3F803F80, 0xC308C308);
}

// A fragment of pair(0) to pair(3).
template <typename Pair>
__device__ inline uint4 EachPair(const Pair& pair) {
  return {pair(0), pair(1), pair(2), pair(3)};
}

__device__ inline void Unpack(uint4 bits, Octet& out) {
  const std::uint32_t pairs[] = {bits.x, bits.y, bits.z, bits.w};
#pragma unroll
  for (int i = 0; i < 8; ++i) out[i] = i % 2 == 0 ? LowBf16(pairs[i / 2]) : HighBf16(pairs[i / 2]);
}

// Levels rounded to bf16: their eight low bytes, and then their high bytes.
__device__ inline uint4 LevelTable(const Octet& levels) {
  const uint4 pairs = PackBf16(levels);
  return {Permute(pairs.x, pairs.y, 0x6420), Permute(pairs.z, pairs.w, 0x6420),
          Permute(pairs.x, pairs.y, 0x7531), Permute(pairs.z, pairs.w, 0x7531)};
}

// Eight levels of a table, which permutations look up. A word of `picks` chooses four with its low
// nibbles, and the top bit of each byte in that word of `signs` negates one.
__device__ inline uint4 PickFromTable(uint4 table, uint2 picks, uint2 signs = {}) {
  const auto pick = [&](std::uint32_t four, std::uint32_t negated) {
    const std::uint32_t low = Permute(table.x, table.y, four);
    const std::uint32_t high = Permute(table.z, table.w, four) ^ (negated & 0x80808080);
    return uint2{Permute(low, high, 0x5140), Permute(low, high, 0x7362)};
  };
  const uint2 first = pick(picks.x, signs.x);
  const uint2 second = pick(picks.y, signs.y);
  return {first.x, first.y, second.x, second.y};
}

__device__ inline uint4 PickLevels(const Octet& levels, uint2 picks, uint2 signs = {}) {
  return PickFromTable(LevelTable(levels), picks, signs);
}

// Up to eight small integers as the bytes of a table for Permute().
template <typename Level>
constexpr uint2 ByteTable(int count, const Level& level) {
  std::uint32_t words[2] = {};
  for (int i = 0; i < count; ++i) words[i / 4] |= (level(i) & 0xFFU) << 8 * (i % 4);
  return {words[0], words[1]};
}

}  // namespace decode
}  // namespace kimi::cuda
