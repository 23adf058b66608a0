// Chooses the top_k positions of each row by their scores, and lists their cache rows in order.
// Work:     a block takes a row. It finds the least score that is chosen a digit at a time, by
//           counting. Then each warp counts and lists the chosen of one stretch of the positions.
// Numerics: only integers are added, so the result does not depend on the order of the atomics.
// Limits:   any length and top_k. Reference: the scalar SelectPositions.
#include <algorithm>

#include "cuda/kernels/common.cuh"
#include "cuda/kernels/indexer.h"

namespace kimi::cuda {
namespace {

constexpr int kDigitBits = 8;
constexpr unsigned kDigits = 1 << kDigitBits;
constexpr int kLaneDigits = kDigits / kWarp;
constexpr int kMaxThreads = 1024;

// The chosen scores are those above `key`, and the first `ties` of those equal to it.
struct Cut {
  unsigned key;
  int ties;
};

// By one warp: adds to the key the digit in which the count from the top reaches `ties`.
__device__ void AddDigit(const int* counts, int shift, Cut& cut) {
  const int top = kDigits - 1 - threadIdx.x * kLaneDigits;
  int mine = 0;
#pragma unroll
  for (int i = 0; i < kLaneDigits; ++i) mine += counts[top - i];
  const Cut before = cut;
  int left = before.ties - (RunningSum(mine) - mine);
  __syncwarp();
  if (left <= 0 || left > mine) return;
  int digit = top;
  for (; counts[digit] < left; --digit) left -= counts[digit];
  cut = {before.key | static_cast<unsigned>(digit) << shift, left};
}

__device__ Cut FindCut(const float* scores, unsigned length, int wanted) {
  __shared__ int counts[kDigits];
  __shared__ Cut cut;
  if (threadIdx.x == 0) cut = {0, wanted};
  for (int shift = 32 - kDigitBits; shift >= 0; shift -= kDigitBits) {
    for (unsigned i = threadIdx.x; i < kDigits; i += blockDim.x) counts[i] = 0;
    __syncthreads();
    const unsigned found = cut.key;
#pragma unroll 4
    for (unsigned j = threadIdx.x; j < length; j += blockDim.x) {
      const unsigned digit = (OrderedKey(scores[j]) ^ found) >> shift;
      if (digit < kDigits) atomicAdd(&counts[digit], 1);
    }
    __syncthreads();
    if (threadIdx.x < kWarp) AddDigit(counts, shift, cut);
    __syncthreads();
  }
  return cut;
}

// Returns whether any score is NaN.
__device__ bool ListChosen(const BatchRows& batch, const std::int32_t* table, const float* scores,
                           unsigned length, Cut cut, std::int32_t* slots) {
  __shared__ int2 of_warp[kWarp];  // How many are above the cut, and on it.
  const unsigned lane = threadIdx.x % kWarp;
  const unsigned warp = threadIdx.x / kWarp;
  const unsigned stretch = (length + blockDim.x - 1) / blockDim.x * kWarp;
  const unsigned end = min((warp + 1) * stretch, length);
  int2 seen{};
  bool has_nan = false;
#pragma unroll 4
  for (unsigned j = warp * stretch + lane; j < end; j += kWarp) {
    seen.x += OrderedKey(scores[j]) > cut.key;
    seen.y += OrderedKey(scores[j]) == cut.key;
    has_nan |= isnan(scores[j]);
  }
  seen = {__reduce_add_sync(kAllLanes, seen.x), __reduce_add_sync(kAllLanes, seen.y)};
  if (lane == 0) of_warp[warp] = seen;
  has_nan = __syncthreads_or(has_nan) != 0;

  seen = lane < warp ? of_warp[lane] : int2{};
  seen = {__reduce_add_sync(kAllLanes, seen.x), __reduce_add_sync(kAllLanes, seen.y)};
  const unsigned earlier = (1U << lane) - 1;
  for (unsigned first = warp * stretch; first < end; first += kWarp) {
    const unsigned j = first + lane;
    const unsigned key = j < end ? OrderedKey(scores[j]) : 0;
    const unsigned above = __ballot_sync(kAllLanes, key > cut.key);
    const unsigned tied = __ballot_sync(kAllLanes, j < end && key == cut.key);
    const int ties = seen.y + __popc(tied & earlier);
    if (key > cut.key || ((tied >> lane & 1) != 0 && ties < cut.ties)) {
      slots[seen.x + __popc(above & earlier) + min(ties, cut.ties)] = SlotIn(batch, table, j);
    }
    seen = {seen.x + __popc(above), seen.y + __popc(tied)};
  }
  return has_nan;
}

__global__ void __launch_bounds__(kMaxThreads)
    IndexSelectKernel(const __grid_constant__ IndexPass p) {
  const SelectPositionsArgs& args = p.args;
  const Index row = p.first_row + blockIdx.x;
  const auto top_k = static_cast<unsigned>(args.spec.top_k);
  const unsigned length = args.batch.positions[row] + 1;
  const std::int32_t* table = args.batch.pages + args.batch.table_starts[row];
  std::int32_t* slots = args.selection.slots + row * top_k;
  WaitForPrevious();
  if (threadIdx.x == 0) {
    args.selection.positions[row] = min(length, top_k) - 1;
    args.selection.table_starts[row] = static_cast<std::int32_t>(row * top_k);
  }
  if (length <= top_k) {
    for (unsigned j = threadIdx.x; j < length; j += blockDim.x) {
      slots[j] = SlotIn(args.batch, table, j);
    }
    return;
  }
  const float* scores = p.scores + blockIdx.x * p.stride;
  const Cut cut = FindCut(scores, length, top_k);
  if (ListChosen(args.batch, table, scores, length, cut, slots) && threadIdx.x == 0) {
    args.spoilt[row * args.spoilt_stride] = NAN;
  }
}

}  // namespace

void LaunchIndexSelect(Stream& stream, const IndexPass& pass) {
  const Index threads = std::min<Index>(RoundUp(pass.args.spec.top_k, 2 * kWarp), kMaxThreads);
  stream.Launch(IndexSelectKernel, {dim3(pass.rows), static_cast<int>(threads)}, pass);
}

}  // namespace kimi::cuda
