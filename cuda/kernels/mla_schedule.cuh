// Deals the work of decode attention out to blocks, on the GPU, so that a launch does not depend on
// the lengths of its sequences.
//
// Neighbouring rows of a sequence form groups, which read the cache together. The groups' tiles of
// cache are laid end to end, with a gap after each group for what starting one costs, and that line
// is cut into equal parts. Every block works this out for itself, with a thread for each row.
#pragma once

#include "cuda/kernels/common.cuh"
#include "cuda/kernels/mla_plan.h"

namespace kimi::cuda {

// What one part has of one group.
struct Segment {
  int row;  // The group's first, which has the next two.
  int position;
  int table_start;
  int rows;
  bool alone;  // Whether it has all rows of its sequence, of those in one warp.
  int first_tile;
  int end_tile;
  int splits;  // How many parts the whole group lies in.

  __device__ int length() const { return position + rows; }

  // The number of its first partial result. From one segment to the next, the part or the row rises
  // and neither falls. So their sum gives each segment a place of its own.
  __device__ int FirstResult(const MlaPartials& partials) const {
    return (blockIdx.y + row) * partials.split_stride;
  }

  // Tells the next kernel where the results of the group's row `i` are, if it has one.
  __device__ void Announce(const DecodeParams& p, int i) const {
    if (first_tile != 0 || blockIdx.x != 0 || i >= rows) return;
    p.partials.splits[row + i] = {FirstResult(p.partials) + i * p.heads, splits};
  }
};

// Tells a warp which tiles the previous kernel may be writing. It goes by positions alone, so it
// holds whichever sequences share pages.
template <int kTileTokens>
class FreshTiles {
 public:
  __device__ explicit FreshTiles(const DecodeParams& p) {
    const int lane = threadIdx.x % kWarp;
    if (lane < p.appended_rows) tile_ = __ldcg(p.batch.positions + lane) / kTileTokens;
  }

  __device__ bool Has(int tile) const { return __any_sync(kAllLanes, tile == tile_); }

 private:
  int tile_ = -1;
};

// Lives in shared memory.
template <int kTileTokens>
class Schedule {
 public:
  // Called by all of a block, which has at least kMlaDecodeRows threads. The grid is [blocks of a
  // group's queries, parts].
  __device__ void Make(const DecodeParams& p) {
    const BatchRows& batch = p.batch;
    const int part = blockIdx.y;
    const int parts = gridDim.y;
    const int gap = p.start_tokens / kTileTokens;
    const int row = threadIdx.x;
    const int warp = row / kWarp;
    const int rows = static_cast<int>(batch.rows);
    Segment group{};
    int tiles = 0;
    int start = 0;
    if (row == 0) size_ = 0;
    if (warp * kWarp < rows) {
      group = GroupLedBy(batch, row, p.group_rows);
      if (group.rows > 0) tiles = (group.length() - 1) / kTileTokens + 1;
      const int cost = tiles > 0 ? tiles + gap : 0;
      const int end = RunningSum(cost);
      if (row % kWarp == kWarp - 1) cost_of_warp_[warp] = end;
      start = end - cost;
    }
    __syncthreads();

    if (tiles > 0) {
      int total = -gap;
      for (int other = 0; other * kWarp < rows; ++other) {
        total += cost_of_warp_[other];
        if (other < warp) start += cost_of_warp_[other];
      }
      const int share = max((total + parts - 1) / parts, p.least_split_tokens / kTileTokens);
      group.first_tile = max(part * share - start, 0);
      group.end_tile = min((part + 1) * share - start, tiles);
      if (group.first_tile < group.end_tile) {
        group.splits = (start + tiles - 1) / share - start / share + 1;
        segments_[atomicAdd(&size_, 1)] = group;
      }
    }
    __syncthreads();
  }

  // The segments of this block's part, in no particular order.
  __device__ int size() const { return size_; }
  __device__ const Segment& operator[](int i) const { return segments_[i]; }

 private:
  // The group has no rows unless `row` is its first. It stays within the rows of one warp.
  __device__ static Segment GroupLedBy(const BatchRows& batch, int row, int group_rows) {
    const int lane = row % kWarp;
    const bool exists = row < batch.rows;
    const int position = exists ? __ldcg(batch.positions + row) : 0;
    const int table_start = exists ? __ldcg(batch.table_starts + row) : -1;
    const int position_before = __shfl_up_sync(kAllLanes, position, 1);
    const int table_before = __shfl_up_sync(kAllLanes, table_start, 1);
    const bool continues = table_start == table_before && position == position_before + 1;
    const unsigned firsts = __ballot_sync(kAllLanes, !continues);
    const int before = __clz(firsts << (kWarp - 1 - lane));
    const unsigned later = firsts >> lane >> 1;
    const int left = later != 0 ? __ffs(later) : kWarp - lane;
    const bool leads = exists && before % group_rows == 0;
    return {row, position, table_start, leads ? min(left, group_rows) : 0,
            before + left <= group_rows};
  }

  int size_;
  int cost_of_warp_[kMlaDecodeRows / kWarp];
  Segment segments_[kMlaDecodeRows];
};

}  // namespace kimi::cuda
