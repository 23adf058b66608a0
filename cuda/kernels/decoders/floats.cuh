// The decoders of unquantised weights.
#pragma once

#include "cuda/kernels/decoders/decoder.cuh"

namespace kimi::cuda {

template <>
struct Decoder<Encoding::kF32> {
  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    const float4 low = reinterpret_cast<const float4*>(row)[8 * group + c];
    const float4 high = reinterpret_cast<const float4*>(row)[8 * group + 4 + c];
    out[0] = low.x, out[1] = low.y, out[2] = low.z, out[3] = low.w;
    out[4] = high.x, out[5] = high.y, out[6] = high.z, out[7] = high.w;
  }
};

template <>
struct Decoder<Encoding::kF16> {
  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    const uint4 bits = reinterpret_cast<const uint4*>(row)[4 * group + c];
    const std::uint32_t pairs[] = {bits.x, bits.y, bits.z, bits.w};
#pragma unroll
    for (int i = 0; i < 8; ++i) out[i] = FromF16(pairs[i / 2] >> 16 * (i % 2));
  }
};

template <>
struct Decoder<Encoding::kBf16> {
  __device__ static uint4 Fragment(Bytes row, Bytes /*scales*/, int group, int c) {
    return reinterpret_cast<const uint4*>(row)[4 * group + c];
  }

  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    decode::Unpack(Fragment(row, nullptr, group, c), out);
  }
};

}  // namespace kimi::cuda
