// What the tensor-core attention kernels share: their layout of shared memory, and their softmax.
#pragma once

#include <cstdint>

#include "cuda/kernels/ptx.cuh"

namespace kimi::cuda {

// A tile of bf16 is kept as panels of 64 columns, one after another, so that each row of a panel
// spans the banks once. A row is made of chunks of 16 bytes.
inline constexpr int kChunkColumns = 8;
inline constexpr int kChunkBytes = 16;
inline constexpr int kPanelChunks = 8;
inline constexpr int kPanelColumns = kPanelChunks * kChunkColumns;
inline constexpr int kPanelRowBytes = kPanelChunks * kChunkBytes;

template <int kRows>
struct TileLayout {
  static constexpr int kPanelBytes = kRows * kPanelRowBytes;

  // A row's chunks are permuted by its three low bits, reversed. Then one chunk of eight rows, two
  // of four rows and four of two rows each meet no bank twice.
  __device__ static std::uint32_t Offset(unsigned row, unsigned chunk) {
    const unsigned swizzle = (row & 1) << 2 | (row & 2) | (row >> 2 & 1);
    return chunk / kPanelChunks * kPanelBytes + row * kPanelRowBytes +
           (chunk % kPanelChunks ^ swizzle) * kChunkBytes;
  }

  // Offset(row + rows, chunk + chunks), from Offset(row, chunk) in at most one instruction. `rows`
  // is a multiple of 8, and adding `chunks` must carry no bit within a panel.
  __device__ static std::uint32_t Step(std::uint32_t offset, int rows, int chunks) {
    return (offset ^ chunks % kPanelChunks * kChunkBytes) + chunks / kPanelChunks * kPanelBytes +
           rows * kPanelRowBytes;
  }
};

// A token's weight is 2^(score - ceiling), rounded to bf16, and the softmax divides by the sum of
// the rounded weights. The ceiling is a whole number that no score so far exceeds. So raising it
// scales sums exactly, and how a weight rounds does not depend on how the work was cut up. It is
// raised with room to spare, and thus seldom.
inline constexpr float kLog2E = 1.4426950408889634F;
inline constexpr float kLowestCeiling = -1e30F;  // Finite, so that no tokens make no NaN.
inline constexpr float kCeilingHeadroom = 6;

__device__ inline float RaiseCeiling(float ceiling, float score) {
  return score > ceiling ? ceilf(score) + kCeilingHeadroom : ceiling;
}

__device__ inline float PowerOfTwo(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

// Over the four lanes that hold one row of a product.
__device__ inline float QuadMax(float value) {
  value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, 1));
  return fmaxf(value, __shfl_xor_sync(kAllLanes, value, 2));
}

__device__ inline float QuadSum(float value) {
  value += __shfl_xor_sync(kAllLanes, value, 1);
  return value + __shfl_xor_sync(kAllLanes, value, 2);
}

}  // namespace kimi::cuda
