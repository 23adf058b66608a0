// A sort by counting.
// Work:     every block counts all choices, and apart from the others those before its own stretch.
//           So it knows where that stretch goes without hearing from any other block. The first
//           also cuts the tiles.
#include <algorithm>

#include "cuda/kernels/common.cuh"
#include "cuda/kernels/sorting.h"

namespace kimi::cuda {
namespace {

constexpr int kSortThreads = 1024;
constexpr int kLeastStretch = 2 * kSortThreads;
constexpr int kMostBlocks = 32;

// Tiles are ranked by which twelfth of the most rows they reach.
constexpr int kRanks = 12;

// Even tiles but the last have a multiple of this many rows.
constexpr int kEvenRows = 32;

// How the choices of an expert that has any are cut.
struct Cut {
  __device__ Cut(const SortChoices& params, int count)
      : tiles((count - 1) / params.tile_rows + 1),
        rows(params.even
                 ? min(((count - 1) / (tiles * kEvenRows) + 1) * kEvenRows, params.tile_rows)
                 : params.tile_rows),
        rank((params.tile_rows - min(rows, count)) * kRanks / params.tile_rows) {}

  int tiles;
  int rows;
  int rank;
};

// Adds to each expert's start the choices of all experts before it. For one warp.
__device__ void AddEarlierExperts(int* starts, const int* counts, int experts) {
  // Each lane takes a stretch of experts. An odd length keeps the lanes in different banks.
  const int length = (experts + kWarp - 1) / kWarp | 1;
  const int begin = threadIdx.x * length;
  const int end = min(begin + length, experts);
  int start = 0;
  for (int i = begin; i < end; ++i) start += starts[i] + counts[i];
  start = RunningSum(start) - start;
  for (int i = begin; i < end; ++i) {
    starts[i] += start;
    start = starts[i] + counts[i];
  }
}

__global__ void __launch_bounds__(kSortThreads)
    SortKernel(const __grid_constant__ SortChoices params) {
  extern __shared__ int counts[];  // From this block's stretch on.
  __shared__ int tiles_of_rank[kRanks];
  const int experts = params.experts;
  int* starts = counts + experts;
  int* places_in_rank = starts + experts;
  const auto boundary = [&](unsigned block) {
    return static_cast<int>(Index{params.choices} * block / gridDim.x);
  };
  const int begin = boundary(blockIdx.x);
  const int end = boundary(blockIdx.x + 1);
  const bool cuts = blockIdx.x == 0;
  for (int i = threadIdx.x; i < 2 * experts; i += blockDim.x) counts[i] = 0;
  if (threadIdx.x < kRanks) tiles_of_rank[threadIdx.x] = 0;
  __syncthreads();
  WaitForPrevious();

  // A batch of loads goes out together.
  constexpr int kBatch = 16;
  for (unsigned first = threadIdx.x; first < params.choices; first += kBatch * blockDim.x) {
    int chosen[kBatch];
#pragma unroll
    for (int j = 0; j < kBatch; ++j) {
      const unsigned i = first + j * blockDim.x;
      chosen[j] = i < params.choices ? params.chosen[i] : kNoExpert;
    }
#pragma unroll
    for (int j = 0; j < kBatch; ++j) {
      int* tally = first + j * blockDim.x < begin ? starts : counts;
      if (chosen[j] != kNoExpert) atomicAdd(&tally[chosen[j]], 1);
    }
  }
  __syncthreads();

  if (threadIdx.x < kWarp) AddEarlierExperts(starts, counts, experts);
  for (int i = threadIdx.x; cuts && i < experts; i += blockDim.x) {
    if (counts[i] == 0) continue;
    const Cut cut(params, counts[i]);
    places_in_rank[i] = atomicAdd(&tiles_of_rank[cut.rank], cut.tiles);
  }
  __syncthreads();

  if (cuts) {
    const auto tiles_before = [&](int rank) {
      int tiles = 0;
#pragma unroll
      for (int i = 0; i < kRanks; ++i) tiles += i < rank ? tiles_of_rank[i] : 0;
      return tiles;
    };
    for (int i = threadIdx.x; i < experts; i += blockDim.x) {
      if (counts[i] == 0) continue;
      const Cut cut(params, counts[i]);
      ExpertTile* tile = params.tiles + tiles_before(cut.rank) + places_in_rank[i];
      for (int done = 0; done < counts[i]; done += cut.rows) {
        *tile++ = {i, starts[i] + done, min(cut.rows, counts[i] - done)};
      }
    }
    for (int i = tiles_before(kRanks) + threadIdx.x; i < params.max_tiles(); i += blockDim.x) {
      params.tiles[i] = {};
    }
    __syncthreads();
  }
#pragma unroll 4
  for (int i = begin + threadIdx.x; i < end; i += blockDim.x) {
    const int expert = params.chosen[i];
    if (expert != kNoExpert) params.order[atomicAdd(&starts[expert], 1)] = i;
  }
}

}  // namespace

void Launch(Stream& stream, const SortChoices& params) {
  stream.Launch(SortKernel,
                {dim3(std::clamp(params.choices / kLeastStretch, 1, kMostBlocks)),
                 static_cast<int>(std::min<Index>(
                     RoundUp(std::max(params.choices, params.experts), kWarp), kSortThreads)),
                 static_cast<int>(BytesOf<int>(3 * Index{params.experts}))},
                params);
}

}  // namespace kimi::cuda
