// A block's walk over one row of floats, with or without a norm.
#pragma once

#include "cuda/kernels/norm.h"
#include "cuda/kernels/quads.cuh"

namespace kimi::cuda {

// Calls visit(col, values) for this thread's quads below `end`. Loads go out in batches, because
// the walk is short and its time is their latency.
template <typename Visit>
__device__ inline void ForEachQuad(const float* x, int cols, int end, const Visit& visit) {
  constexpr int kBatch = 8;
  const Activations row{const_cast<float*>(x)};
  const int stride = 4 * static_cast<int>(blockDim.x);
  int col = 4 * static_cast<int>(threadIdx.x);
  if (IsWholeQuad(row, 0, cols)) {
    const int whole = cols / 4 * 4;
#pragma unroll 1
    while (col < whole) {
      float4 quads[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int at = col + i * stride;
        quads[i] = at < whole ? *reinterpret_cast<const float4*>(x + at) : float4{};
      }
#pragma unroll
      for (const float4& quad : quads) {
        if (col >= whole) break;
        visit(col, quad);
        col += stride;
      }
    }
  }
#pragma unroll 1
  for (; col < end; col += stride) visit(col, LoadQuad(row, col, cols));
}

// Starts bringing the norm's weights nearer.
__device__ inline void Prefetch(const Norm& norm, int cols) {
  if (!norm.present()) return;
  const int bytes = cols * (norm.encoding == Encoding::kF32 ? 4 : 2);
  for (unsigned at = 128 * threadIdx.x; at < bytes; at += 128 * blockDim.x) {
    PrefetchToL1(norm.weight + at);
  }
}

// 1 / sqrt(mean(x^2) + epsilon), given each thread's share of the sum of squares.
__device__ inline float InverseRms(const Norm& norm, float squares, int cols) {
  return rsqrtf(__fdividef(BlockSum(squares), static_cast<float>(cols)) + norm.epsilon);
}

// Likewise from the row, or 1 if there is no norm.
__device__ inline float InverseRms(const Norm& norm, const float* x, int cols) {
  if (!norm.present()) return 1;
  float squares = 0;
  ForEachQuad(x, cols, cols, [&](int /*col*/, float4 v) { squares = AddDot(squares, v, v); });
  return InverseRms(norm, squares, cols);
}

// The norm's result for a quad of its input.
__device__ inline float4 Apply(const Norm& norm, float inverse_rms, int col, int cols, float4 v) {
  if (!norm.present() || col >= cols) return v;
  return v * inverse_rms * LoadFloats(norm.weight, norm.encoding, col);
}

// Writes the norm's result for one row.
__device__ inline void WriteNormed(const Norm& norm, float inverse_rms, const float* x, Index row,
                                   int cols) {
  ForEachQuad(x, cols, cols, [&](int col, float4 v) {
    StoreQuad({norm.out + row * cols}, col, cols, Apply(norm, inverse_rms, col, cols, v));
  });
}

}  // namespace kimi::cuda
