// One block sorts all choices by counting.
#include "cuda/kernels/common.cuh"
#include "cuda/kernels/sorting.h"

namespace kimi::cuda {
namespace {

constexpr int kSortThreads = 1024;

__global__ void __launch_bounds__(kSortThreads)
    SortKernel(const __grid_constant__ SortChoices params) {
  extern __shared__ int counts[];
  __shared__ int used_tiles;
  const int experts = params.experts;
  int* starts = counts + experts;
  int* first_tiles = starts + experts;
  for (int i = threadIdx.x; i < experts; i += blockDim.x) counts[i] = 0;
  __syncthreads();
  WaitForPrevious();
#pragma unroll 4
  for (int i = threadIdx.x; i < params.choices; i += blockDim.x) {
    if (const int expert = params.chosen[i]; expert != kNoExpert) atomicAdd(&counts[expert], 1);
  }
  __syncthreads();

  if (threadIdx.x < kWarp) {
    // Each lane takes a stretch of experts. An odd length keeps the lanes in different banks.
    const int length = (experts + kWarp - 1) / kWarp | 1;
    const int begin = threadIdx.x * length;
    const int end = min(begin + length, experts);
    const auto tiles_of = [&](int i) {
      return (counts[i] + params.tile_rows - 1) / params.tile_rows;
    };
    int start = 0;
    int tile = 0;
    for (int i = begin; i < end; ++i) start += counts[i], tile += tiles_of(i);
    start = RunningSum(start) - start;
    tile = RunningSum(tile) - tile;
    for (int i = begin; i < end; ++i) {
      starts[i] = start, first_tiles[i] = tile;
      start += counts[i], tile += tiles_of(i);
    }
    if (threadIdx.x == kWarp - 1) used_tiles = tile;
  }
  __syncthreads();

  for (int i = threadIdx.x; i < experts; i += blockDim.x) {
    ExpertTile* tile = params.tiles + first_tiles[i];
    for (int done = 0; done < counts[i]; done += params.tile_rows) {
      *tile++ = {i, starts[i] + done, min(params.tile_rows, counts[i] - done)};
    }
  }
  for (int i = used_tiles + threadIdx.x; i < params.max_tiles(); i += blockDim.x)
    params.tiles[i] = {};
  __syncthreads();
#pragma unroll 4
  for (int i = threadIdx.x; i < params.choices; i += blockDim.x) {
    const int expert = params.chosen[i];
    if (expert != kNoExpert) params.order[atomicAdd(&starts[expert], 1)] = i;
  }
}

}  // namespace

void Launch(Stream& stream, const SortChoices& params) {
  stream.Launch(SortKernel,
                {dim3(1),
                 static_cast<int>(std::min<Index>(
                     RoundUp(std::max(params.choices, params.experts), kWarp), kSortThreads)),
                 static_cast<int>(BytesOf<int>(3 * Index{params.experts}))},
                params);
}

}  // namespace kimi::cuda
