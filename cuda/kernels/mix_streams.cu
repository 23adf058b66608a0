// Attention Residuals: out = sum_i softmax_i(scorer . u_i / rms(u_i)) u_i, for each row.
// Work:     a block takes a row. It scores the streams three at a time with no barrier between
//           them, so that their loads overlap, and then reads them again from L1 or L2.
// Numerics: float32, with sums in a fixed order.
// Limits:   any width. Reference: the scalar MixStreams.
#include "cuda/kernels/mix_streams.h"

#include <algorithm>

#include "cuda/kernels/quads.cuh"

namespace kimi::cuda {
namespace {

constexpr int kMaxWarps = 16;
constexpr int kBatch = 3;

struct Shared {
  float2 sums[kMaxResidualStreams][kMaxWarps];  // Of products with the scorer, and of squares.
  float scores[kMaxResidualStreams];
};

__device__ Activations RowOf(const MixStreamsArgs& args, int stream, int cols) {
  return {const_cast<float*>(args.streams) + stream * args.stride + Index{blockIdx.x} * cols};
}

// Placed vectors are padded with zeros to whole quads.
__device__ float4 ScorerAt(const DepthScorer& scorer, int col) {
  const float4 projection = LoadFloats(scorer.projection.data, scorer.projection.encoding, col);
  if (scorer.norm.empty()) return projection;
  return projection * LoadFloats(scorer.norm.data, scorer.norm.encoding, col);
}

__device__ void SumStreams(const MixStreamsArgs& args, int first, int cols, Shared& shared) {
  float2 sums[kBatch] = {};
  for (int col = 4 * threadIdx.x; col < cols; col += 4 * blockDim.x) {
    float4 values[kBatch] = {};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (first + i < args.count) values[i] = LoadQuad(RowOf(args, first + i, cols), col, cols);
    }
    const float4 scorer = ScorerAt(args.scorer, col);
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      sums[i] = {AddDot(sums[i].x, scorer, values[i]), AddDot(sums[i].y, values[i], values[i])};
    }
  }
#pragma unroll
  for (int i = 0; i < kBatch; ++i) {
    const float2 total = {WarpSum(sums[i].x), WarpSum(sums[i].y)};
    if (first + i < args.count && threadIdx.x % kWarp == 0) {
      shared.sums[first + i][threadIdx.x / kWarp] = total;
    }
  }
}

__global__ void __launch_bounds__(kMaxWarps* kWarp)
    MixStreamsKernel(const __grid_constant__ MixStreamsArgs args) {
  __shared__ Shared shared;
  const int cols = static_cast<int>(args.scorer.projection.cols);
  const int count = static_cast<int>(args.count);
  const int lane = threadIdx.x % kWarp;
  const int warps = blockDim.x / kWarp;
  WaitForPrevious();
  for (int first = 0; first < count; first += kBatch) SumStreams(args, first, cols, shared);
  __syncthreads();

  for (int i = threadIdx.x / kWarp; i < count; i += warps) {
    const float2 part = lane < warps ? shared.sums[i][lane] : float2{};
    const float mean_square = __fdividef(WarpSum(part.y), static_cast<float>(cols));
    const float score = WarpSum(part.x) * rsqrtf(mean_square + args.epsilon);
    if (lane == 0) shared.scores[i] = score;
  }
  __syncthreads();

  float peak = -INFINITY;
  for (int i = 0; i < count; ++i) peak = fmaxf(peak, shared.scores[i]);
  for (int col = 4 * threadIdx.x; col < cols; col += 4 * blockDim.x) {
    float4 mix{};
    float total = 0;
#pragma unroll kBatch
    for (int i = 0; i < count; ++i) {
      const float share = expf(shared.scores[i] - peak);
      mix = AddScaled(mix, share, LoadQuad(RowOf(args, i, cols), col, cols));
      total += share;
    }
    StoreQuad({args.out + Index{blockIdx.x} * cols}, col, cols, mix * __fdividef(1, total));
  }
}

}  // namespace

void LaunchMixStreams(Stream& stream, const MixStreamsArgs& args) {
  const Index warps = std::min<Index>(CeilDiv(args.scorer.projection.cols, 4 * kWarp), kMaxWarps);
  stream.Launch(MixStreamsKernel, {dim3(args.rows), static_cast<int>(warps) * kWarp}, args);
}

}  // namespace kimi::cuda
