// Work:     of rows, a block takes a warp's width of columns, and its warps take turns with the
//           rows. Of choices, a warp takes some columns of one expert and looks through all choices
//           for that expert's, since the order that SortChoices gives them varies.
// Numerics: float64, in a fixed order.
// Reference: ReferenceBackend::TallyRows and TallyChoices.
#include "cuda/kernels/common.cuh"
#include "cuda/kernels/squares.h"

namespace kimi::cuda {
namespace {

constexpr int kRowWarps = 16;
constexpr int kChoiceThreads = 128;
constexpr int kColumnsPerThread = 4;

__device__ double Square(double value) { return value * value; }

__global__ void __launch_bounds__(kRowWarps* kWarp)
    SquareRowsKernel(const __grid_constant__ SquareRows params) {
  __shared__ double parts[kRowWarps][kWarp];
  const unsigned lane = threadIdx.x % kWarp;
  const unsigned warp = threadIdx.x / kWarp;
  const Index column = Index{blockIdx.x} * kWarp + lane;
  WaitForPrevious();
  double sum = 0;
  if (column < params.width) {
#pragma unroll 4
    for (Index row = warp; row < params.rows; row += kRowWarps) {
      sum += Square(Load(params.x, row * params.x.row_stride + column));
    }
  }
  parts[warp][lane] = sum;
  __syncthreads();
  if (warp > 0 || column >= params.width) return;
  for (int i = 1; i < kRowWarps; ++i) sum += parts[i][lane];
  params.sums[column] += sum;
}

__global__ void __launch_bounds__(kChoiceThreads)
    SquareChoicesKernel(const __grid_constant__ SquareChoices params) {
  const int lane = threadIdx.x % kWarp;
  const Index expert = params.experts.first + blockIdx.y;
  const Index start = Index{blockIdx.x} * kChoiceThreads * kColumnsPerThread + threadIdx.x;
  WaitForPrevious();
  double sums[kColumnsPerThread] = {};
  int count = 0;
  for (int first = 0; first < params.choices; first += kWarp) {
    const bool own = first + lane < params.choices && params.chosen[first + lane] == expert;
    for (unsigned left = __ballot_sync(kAllLanes, own); left != 0; left &= left - 1, ++count) {
      const Index row = (first + __ffs(left) - 1) / params.per_input;
#pragma unroll
      for (int i = 0; i < kColumnsPerThread; ++i) {
        const Index column = start + i * kChoiceThreads;
        if (column < params.width)
          sums[i] += Square(Load(params.x, row * params.x.row_stride + column));
      }
    }
  }
  if (count == 0) return;
#pragma unroll
  for (int i = 0; i < kColumnsPerThread; ++i) {
    const Index column = start + i * kChoiceThreads;
    if (column < params.width) params.experts.Of(expert, params.width)[column] += sums[i];
  }
  if (params.counts != nullptr && start == 0) params.counts[blockIdx.y] += count;
}

}  // namespace

void Launch(Stream& stream, const SquareRows& params) {
  stream.Launch(SquareRowsKernel, {dim3(CeilDiv(params.width, kWarp)), kRowWarps * kWarp}, params);
}

void Launch(Stream& stream, const SquareChoices& params) {
  const dim3 blocks(CeilDiv(params.width, kChoiceThreads * kColumnsPerThread),
                    params.experts.count);
  stream.Launch(SquareChoicesKernel, {blocks, kChoiceThreads}, params);
}

}  // namespace kimi::cuda
