// The online softmax of mla_tiles.cuh, on scores and sums where wgmma leaves them. A lane has two
// rows: value i of either array is in its row i / 2 % 2, and column i / 4 * 8 + lane % 4 * 2 + i
// % 2.
//
// A tile takes Raise(), Shrink() and Weigh(), by whole warps. The first only reads scores, so the
// product of the last tile's weights may still run.
#pragma once

#include "cuda/kernels/mla_tiles.cuh"

namespace kimi::cuda::hopper {

// Hides the columns after `last`, in one of the lane's rows.
template <int kCount>
__device__ __forceinline__ void MaskAfter(float (&scores)[kCount], int row, int last) {
  const int ahead = last - static_cast<int>(threadIdx.x % 4 * 2);
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (i / 2 % 2 == row && i / 4 * 8 + i % 2 > ahead) scores[i] = -INFINITY;
  }
}

struct Softmax {
  // Raises the ceilings that a score exceeds, times `scale`, which is positive.
  template <int kCount>
  __device__ __forceinline__ void Raise(const float (&scores)[kCount], float scale) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float largest = fmaxf(scores[2 * row], scores[2 * row + 1]);
#pragma unroll
      for (int i = 4 + 2 * row; i < kCount; i += 4) {
        largest = fmaxf(largest, fmaxf(scores[i], scores[i + 1]));
      }
      previous[row] = ceilings[row];
      ceilings[row] = RaiseCeiling(ceilings[row], QuadMax(largest) * scale);
    }
  }

  // Brings what earlier tiles gave under the new ceilings.
  template <int kCount>
  __device__ __forceinline__ void Shrink(float (&sums)[kCount]) {
    if (!__any_sync(kAllLanes, previous[0] != ceilings[0] || previous[1] != ceilings[1])) return;
    const float factors[] = {PowerOfTwo(previous[0] - ceilings[0]),
                             PowerOfTwo(previous[1] - ceilings[1])};
    totals[0] *= factors[0];
    totals[1] *= factors[1];
#pragma unroll
    for (int i = 0; i < kCount; ++i) sums[i] *= factors[i / 2 % 2];
  }

  // The weights of each 16 tokens, as the left side of a product. Adds them to the totals.
  template <int kCount>
  __device__ __forceinline__ void Weigh(const float (&scores)[kCount], float scale,
                                        std::uint32_t (&weights)[kCount / 8][4]) {
#pragma unroll
    for (int i = 0; i < kCount / 2; ++i) {
      const float ceiling = ceilings[i % 2];
      const std::uint32_t pair = PackBf16(PowerOfTwo(fmaf(scores[2 * i], scale, -ceiling)),
                                          PowerOfTwo(fmaf(scores[2 * i + 1], scale, -ceiling)));
      weights[i / 4][i % 4] = pair;
      totals[i % 2] += LowBf16(pair) + HighBf16(pair);
    }
  }

  float ceilings[2] = {kLowestCeiling, kLowestCeiling};
  float totals[2] = {};  // Of this lane's columns. QuadSum() gives the row's.
  float previous[2];     // The ceilings before the last Raise().
};

}  // namespace kimi::cuda::hopper
