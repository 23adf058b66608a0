// Grouped-query attention, for the blocks of a draft.
// Layout:   a cache row is [keys | values], of any type. Offsets are 64-bit.
// Work:     appending, a block takes a row, and a warp a head. Attending, a block takes one head of
//           one row. Its warps take turns at 32 positions: a lane scores one, and then adds all to
//           its own columns. The heads of a group meet their keys in the L2 cache.
// Numerics: f32 online softmax, the warps merged in a fixed order.
// Limits:   heads of an even width up to kMaxGqaHeadDim. Reference: the scalar GqaAppend and
//           GqaAttend.
#include "cuda/kernels/cache_rows.cuh"
#include "cuda/kernels/gqa.h"
#include "cuda/kernels/turn.cuh"

namespace kimi::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarp;
constexpr int kColumnsPerLane = kMaxGqaHeadDim / kWarp;

// By one warp.
__device__ void NormAndTurn(const GqaAppendArgs& args, const Matrix& norm, int position, float* x) {
  const int half = static_cast<int>(args.spec.head_dim / 2);
  float squares = 0;
  for (int i = threadIdx.x % kWarp; i < half; i += kWarp) {
    squares += x[i] * x[i] + x[half + i] * x[half + i];
  }
  const float scale = 1 / sqrtf(WarpSum(squares) / static_cast<float>(2 * half) + args.epsilon);
  for (int i = threadIdx.x % kWarp; i < half; i += kWarp) {
    const float pair[] = {x[i] * scale * LoadFloat(norm.data, norm.encoding, i),
                          x[half + i] * scale * LoadFloat(norm.data, norm.encoding, half + i)};
    const float2 turned = Turn(args.rotation, position, i)(pair);
    x[i] = turned.x;
    x[half + i] = turned.y;
  }
}

__global__ void __launch_bounds__(kThreads)
    GqaAppendKernel(const __grid_constant__ GqaAppendArgs args) {
  const GqaSpec& spec = args.spec;
  const Index row = blockIdx.x;
  const int width = static_cast<int>(spec.key_width());
  float* keys = args.keys + row * width;
  WaitForPrevious();
  const int position = args.batch.positions[row];
  for (int head = threadIdx.x / kWarp; head < spec.key_heads + spec.heads; head += kWarps) {
    const bool key = head < spec.key_heads;
    NormAndTurn(args, key ? args.key_norm : args.query_norm, position,
                key ? keys + head * spec.head_dim
                    : args.queries + row * spec.width() + (head - spec.key_heads) * spec.head_dim);
  }
  __syncthreads();

  const auto value_at = [&](int i) {
    return i < width ? keys[i] : args.values[row * width + i - width];
  };
  std::uint8_t* target = args.cache.Row(args.batch.Slot(row, position));
  if (args.cache.type == CacheType::kFp8) return StoreCoded(args.cache.fp8(), target, value_at);
  for (int i = threadIdx.x; i < 2 * width; i += kThreads) {
    Store(FloatsOf(args.cache, target), i, value_at(i));
  }
}

template <CacheType kType>
__global__ void __launch_bounds__(kThreads, 2)
    GqaAttendKernel(const __grid_constant__ GqaAttendArgs args) {
  __shared__ float query[kMaxGqaHeadDim];
  __shared__ float sums_of[kWarps][kMaxGqaHeadDim];
  __shared__ float2 softmax_of[kWarps];
  const GqaSpec& spec = args.spec;
  const int dim = static_cast<int>(spec.head_dim);
  const int row = blockIdx.x;
  const int lane = threadIdx.x % kWarp;
  const int warp = threadIdx.x / kWarp;
  const Index at = row * spec.width() + Index{blockIdx.y} * dim;
  const int key =
      (static_cast<int>(spec.first_key_head) + blockIdx.y / static_cast<int>(spec.group)) * dim;
  const int value = key + static_cast<int>(spec.key_width());
  WaitForPrevious();
  if (threadIdx.x < dim) {
    query[threadIdx.x] = args.queries[at + threadIdx.x] / sqrtf(static_cast<float>(dim));
  }
  __syncthreads();

  const int end = args.batch.positions[row] + 1;
  float largest = -INFINITY;
  float total = 0;
  float sums[kColumnsPerLane] = {};
  for (Index start =
           (args.first_positions != nullptr ? args.first_positions[row] : 0) + warp * kWarp;
       start < end; start += kThreads) {
    const int count = min(static_cast<int>(end - start), kWarp);
    const int slot = static_cast<int>(args.batch.Slot(row, start + min(lane, count - 1)));
    const std::uint8_t* own = args.cache.Row(slot);
    float score = 0;
    for (int i = 0; i < dim; ++i) score += query[i] * ValueAt<kType>(args.cache, own, key + i);
    const float previous = largest;
    largest = fmaxf(largest, LargestInWarp(score));
    const float shrink = expf(previous - largest);
    const float weight = lane < count ? expf(score - largest) : 0;
    total = total * shrink + WarpSum(weight);
#pragma unroll
    for (float& sum : sums) sum *= shrink;
    for (int j = 0; j < count; ++j) {
      const std::uint8_t* other = args.cache.Row(__shfl_sync(kAllLanes, slot, j));
      const float share = __shfl_sync(kAllLanes, weight, j);
#pragma unroll
      for (int i = 0; i < kColumnsPerLane; ++i) {
        const int column = i * kWarp + lane;
        if (column < dim) sums[i] += share * ValueAt<kType>(args.cache, other, value + column);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < kColumnsPerLane; ++i) sums_of[warp][i * kWarp + lane] = sums[i];
  if (lane == 0) softmax_of[warp] = {largest, total};
  __syncthreads();

  if (threadIdx.x >= dim) return;
  for (const float2& other : softmax_of) largest = fmaxf(largest, other.x);
  float sum = 0;
  total = 0;
  for (int i = 0; i < kWarps; ++i) {
    const float share = expf(softmax_of[i].x - largest);
    sum += share * sums_of[i][threadIdx.x];
    total += share * softmax_of[i].y;
  }
  args.out[at + threadIdx.x] = sum / total;
}

}  // namespace

void Launch(Stream& stream, const GqaAppendArgs& args) {
  stream.Launch(GqaAppendKernel, {dim3(args.batch.rows), kThreads}, args);
}

void Launch(Stream& stream, const GqaAttendArgs& args) {
  static_assert(kThreads >= kMaxGqaHeadDim);
  const CacheType type = args.cache.type;
  const auto kernel = type == CacheType::kF32    ? GqaAttendKernel<CacheType::kF32>
                      : type == CacheType::kBf16 ? GqaAttendKernel<CacheType::kBf16>
                                                 : GqaAttendKernel<CacheType::kFp8>;
  stream.Launch(kernel, {dim3(args.batch.rows, args.spec.heads), kThreads}, args);
}

}  // namespace kimi::cuda
