// The online softmax of mla_tiles.cuh, for a warp that has whole rows: bands of 16, whose scores
// and sums stay in the registers that its products leave them in. A lane has two rows of a band,
// and a ceiling for each.
#pragma once

#include "cuda/kernels/mla_tiles.cuh"

namespace kimi::cuda {

// As values, these make a product sum the weights.
inline constexpr std::uint32_t kBf16Ones = 0x3F803F80;

// Raises the ceilings that `scale` times a score exceeds, and shrinks their rows' sums to match.
template <int kBands, int kOctets, int kChunks>
__device__ __forceinline__ void RaiseCeilings(const float (&scores)[kBands][kOctets][4],
                                              float scale, float (&ceilings)[2 * kBands],
                                              float (&sums)[kBands][kChunks][4]) {
  float largest[2 * kBands];
  bool exceeded = false;
#pragma unroll
  for (int i = 0; i < 2 * kBands; ++i) {
    float product = -INFINITY;
#pragma unroll
    for (const auto& four : scores[i / 2]) {
      product = fmaxf(product, fmaxf(four[i % 2 * 2], four[i % 2 * 2 + 1]));
    }
    largest[i] = product * scale;
    exceeded |= largest[i] > ceilings[i];
  }
  if (!__any_sync(kAllLanes, exceeded)) return;
#pragma unroll
  for (int i = 0; i < 2 * kBands; ++i) {
    const float previous = ceilings[i];
    ceilings[i] = RaiseCeiling(previous, QuadMax(largest[i]));
    const float shrink = PowerOfTwo(previous - ceilings[i]);
#pragma unroll
    for (auto& four : sums[i / 2]) {
      four[i % 2 * 2] *= shrink;
      four[i % 2 * 2 + 1] *= shrink;
    }
  }
}

// The weights of the 16 tokens from `octet`, as the left side of each band's next product. Their
// sums are added to the last chunk of `sums`.
template <int kBands, int kOctets, int kChunks>
__device__ __forceinline__ void Weigh(const float (&scores)[kBands][kOctets][4], int octet,
                                      float scale, const float (&ceilings)[2 * kBands],
                                      std::uint32_t (&weights)[kBands][4],
                                      float (&sums)[kBands][kChunks][4]) {
#pragma unroll
  for (int band = 0; band < kBands; ++band) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float* pair = scores[band][octet + i / 2] + i % 2 * 2;
      const float ceiling = ceilings[2 * band + i % 2];
      weights[band][i] = PackBf16(PowerOfTwo(fmaf(pair[0], scale, -ceiling)),
                                  PowerOfTwo(fmaf(pair[1], scale, -ceiling)));
    }
    Mma(sums[band][kChunks - 1], weights[band], kBf16Ones, kBf16Ones);
  }
}

}  // namespace kimi::cuda
