// Floats of eight bits and four, two at a time.
#pragma once

#include "cuda/kernels/decoders/decoder.cuh"

namespace kimi::cuda {
namespace decode {

// Bytes 2i and 2i + 1 of E4M3 `codes`, times `factor`. Placed in a binary16, whose bias is 8 more,
// normal and subnormal values both shrink by 2^8.
__device__ inline float2 FromE4m3(std::uint32_t codes, int i, float factor = 1) {
  const std::uint32_t widened = Permute(codes, 0, i == 0 ? 0x9180 : 0xB3A2);
  const std::uint32_t finite = widened << 7 & 0xBF80BF80;
  // Only the code for NaN carries into the exponent's top bit.
  const std::uint32_t pair = MaskAndSet(finite + 0x00800080, 0x40004000, finite);
  return {FromF16(pair) * (256 * factor), FromF16(pair >> 16) * (256 * factor)};
}

// An E8M0 byte as both bf16 of a pair. 0 is a subnormal, and 255 an infinity that the sum with its
// product by zero makes NaN.
__device__ inline std::uint32_t FromE8m0(std::uint32_t byte) {
  const std::uint32_t pair = max(byte * 0x00800080, 0x00400040U);
  return FmaBf16(pair, 0, pair);
}

// The E2M1 nibbles in bytes 0 and 2, with no other bit set, as a pair of bf16 that is 2^126 times
// too small. One product moves both the signs and the other bits into place.
__device__ inline std::uint32_t FromE2m1Shrunk(std::uint32_t nibbles) {
  return nibbles * 0x1040 & 0x81C081C0;
}

__device__ inline std::uint32_t FromE2m1(std::uint32_t nibbles) {
  return Times(FromE2m1Shrunk(nibbles), 0x7E807E80);
}

// Bytes 2i and 2i + 1 of a word, as those two take them.
__device__ inline std::uint32_t SpreadBytes(std::uint32_t word, int i) {
  return Permute(word, 0, i == 0 ? 0x4140 : 0x4342);
}

// Likewise nibbles 2i and 2i + 1.
__device__ inline std::uint32_t SpreadNibbles(std::uint32_t word, int i) {
  return Permute(Fields<4>(word, 0), Fields<4>(word, 1), 0x8480 + 0x0101 * i);
}

}  // namespace decode
}  // namespace kimi::cuda
