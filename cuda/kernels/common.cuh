// Reductions, and access to values whose type is known only at run time.
#pragma once

#include "backend/operations.h"
#include "cuda/activations.h"
#include "cuda/kernels/ptx.cuh"
#include "encoding/matrix.h"

namespace kimi::cuda {

// Over each group of kLanes neighbours, all of which get the same bits.
template <int kLanes = kWarp>
__device__ inline float WarpSum(float value) {
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(kAllLanes, value, distance);
  }
  return value;
}

__device__ inline float LargestInWarp(float value) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

// Cuts the warp into kGroups groups of neighbours, and sums each value over the lanes that have the
// same place in theirs. Group i gets the sums of value i.
template <int kGroups, int kHalf = kGroups / 2>
__device__ inline float SumAcrossGroups(float (&values)[kGroups]) {
  if constexpr (kHalf == 0) {
    return values[0];
  } else {
    constexpr int kDistance = kWarp / kGroups * kHalf;
    const bool upper = (threadIdx.x & kDistance) != 0;
#pragma unroll
    for (int i = 0; i < kHalf; ++i) {
      const float low = values[i];
      const float high = values[kHalf + i];
      values[i] = (upper ? high : low) + __shfl_xor_sync(kAllLanes, upper ? low : high, kDistance);
    }
    return SumAcrossGroups<kGroups, kHalf / 2>(values);
  }
}

// The sum of this lane's value and those of the lanes below it.
__device__ inline int RunningSum(int value) {
#pragma unroll
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const int below = __shfl_up_sync(kAllLanes, value, distance);
    if (threadIdx.x % kWarp >= distance) value += below;
  }
  return value;
}

// The sum over a block of whole warps, in a fixed order, for every thread.
__device__ inline float BlockSum(float value) {
  __shared__ float of_warp[kWarp];
  const unsigned lane = threadIdx.x % kWarp;
  value = WarpSum(value);
  if (lane == 0) of_warp[threadIdx.x / kWarp] = value;
  __syncthreads();
  value = lane < blockDim.x / kWarp ? of_warp[lane] : 0;
  __syncthreads();
  return WarpSum(value);
}

// Whether this block is the last of `blocks` to arrive, in which case it sees all that the others
// wrote before they did. `counter` is 0 before the first arrival and again after the last.
__device__ inline bool IsLastToArrive(unsigned* counter, unsigned blocks) {
  __syncthreads();
  bool last = false;
  if (threadIdx.x == 0) {
    __threadfence();
    last = atomicInc(counter, blocks - 1) == blocks - 1;
    __threadfence();
  }
  return __syncthreads_or(last) != 0;
}

// An integer above 0 that orders floats as they compare, NaN apart.
__device__ inline unsigned OrderedKey(float value) {
  const unsigned bits = __float_as_uint(__fadd_rn(value, 0));  // Makes the two zeros one.
  return (bits & 0x80000000) != 0 ? ~bits : bits | 0x80000000;
}

// The cache row of a position, by a page table of `batch`. Kernels write selections, and attention
// may read one before the wait that would refresh L1, so the load passes it by.
__device__ inline unsigned SlotIn(const BatchRows& batch, const std::int32_t* table,
                                  unsigned position) {
  const unsigned page = position >> batch.page_bits;
  return position + ((__ldcg(table + page) - page) << batch.page_bits);
}

// Value `i` of an array of F32, F16 or BF16.
__device__ inline float LoadFloat(const std::uint8_t* values, Encoding encoding, Index i) {
  if (encoding == Encoding::kF32) return reinterpret_cast<const float*>(values)[i];
  const std::uint32_t bits = reinterpret_cast<const std::uint16_t*>(values)[i];
  return encoding == Encoding::kBf16 ? LowBf16(bits) : FromF16(bits);
}

// Values `i` to `i + 3` of such an array, which start at a multiple of their size, as stored.
__device__ inline uint4 LoadStored(const std::uint8_t* values, Encoding encoding, Index i) {
  if (encoding == Encoding::kF32) return reinterpret_cast<const uint4*>(values)[i / 4];
  const uint2 bits = reinterpret_cast<const uint2*>(values)[i / 4];
  return {bits.x, bits.y};
}

__device__ inline float4 Widen(uint4 bits, Encoding encoding) {
  if (encoding == Encoding::kF32) {
    return {__uint_as_float(bits.x), __uint_as_float(bits.y), __uint_as_float(bits.z),
            __uint_as_float(bits.w)};
  }
  if (encoding == Encoding::kBf16) {
    return {LowBf16(bits.x), HighBf16(bits.x), LowBf16(bits.y), HighBf16(bits.y)};
  }
  return {FromF16(bits.x), FromF16(bits.x >> 16), FromF16(bits.y), FromF16(bits.y >> 16)};
}

__device__ inline float4 LoadFloats(const std::uint8_t* values, Encoding encoding, Index i) {
  return Widen(LoadStored(values, encoding, i), encoding);
}

__device__ inline float Load(const Activations& x, Index i) {
  return x.element == Element::kF32 ? static_cast<const float*>(x.data)[i]
                                    : LowBf16(static_cast<const std::uint16_t*>(x.data)[i]);
}

__device__ inline void Store(const Activations& out, Index i, float value) {
  if (out.element == Element::kF32) {
    static_cast<float*>(out.data)[i] = value;
  } else {
    static_cast<std::uint16_t*>(out.data)[i] = static_cast<std::uint16_t>(PackBf16(value, 0));
  }
}

}  // namespace kimi::cuda
