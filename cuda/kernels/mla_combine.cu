// Merges the splits of decode attention: mixed = sum_s 2^c[s] sums[s] / sum_s 2^c[s] weight[s].
// Layout:   see MlaPartials. The result is [rows, heads, latent] in bf16.
// Work:     a block takes some columns of one head of one row. The fewer heads and rows there are,
//           the more splits each can have, so the fewer columns a block takes and the more of its
//           threads share the splits of a column.
// Numerics: f32, in a fixed order. A split that saw no token has weight 0, never NaN.
// Limits:   latent is a multiple of 8. Checked together with the decode kernel.
#include "cuda/kernels/mla_combine.h"

#include <algorithm>
#include <bit>

#include "cuda/kernels/mla_tiles.cuh"

namespace kimi::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kLeastQuads = 4;  // Of a block.
constexpr int kLoadsInFlight = 4;

struct CombineParams {
  MlaPartials partials;
  int latent_dim;
  int block_quads_log2;
  std::uint16_t* mixed;
};

struct Partial {
  float4 sum;
  float2 state;

  __device__ static Partial Empty() { return {{0, 0, 0, 0}, {kLowestCeiling, 0}}; }

  __device__ void Merge(const Partial& other) {
    const float ceiling = fmaxf(state.x, other.state.x);
    const float a = PowerOfTwo(state.x - ceiling);
    const float b = PowerOfTwo(other.state.x - ceiling);
    sum = {a * sum.x + b * other.sum.x, a * sum.y + b * other.sum.y, a * sum.z + b * other.sum.z,
           a * sum.w + b * other.sum.w};
    state = {ceiling, a * state.y + b * other.state.y};
  }

  __device__ Partial OfLaneAt(int distance) const {
    const auto get = [&](float value) { return __shfl_xor_sync(kAllLanes, value, distance); };
    return {{get(sum.x), get(sum.y), get(sum.z), get(sum.w)}, {get(state.x), get(state.y)}};
  }
};

// The grid is [heads, rows, columns].
__global__ void __launch_bounds__(kThreads) MlaCombineKernel(const CombineParams p) {
  __shared__ float4 sums[kThreads];
  __shared__ float2 states[kThreads];
  const int thread = threadIdx.x;
  const int block_quads = 1 << p.block_quads_log2;
  const int sharers = kThreads >> p.block_quads_log2;
  const int quad = blockIdx.z * block_quads + (thread & (block_quads - 1));
  WaitForPrevious();

  const MlaSplits splits = p.partials.splits[blockIdx.y];
  Partial total = Partial::Empty();
  for (int first = thread >> p.block_quads_log2; first < splits.count;
       first += kLoadsInFlight * sharers) {
    Partial loaded[kLoadsInFlight];
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      const int split = first + i * sharers;
      const Index at = splits.first + split * p.partials.split_stride + blockIdx.x;
      loaded[i] = split < splits.count ? Partial{p.partials.sums[at * p.partials.quads + quad],
                                                 p.partials.states[at]}
                                       : Partial::Empty();
    }
#pragma unroll
    for (const Partial& partial : loaded) total.Merge(partial);
  }

  for (int distance = block_quads; distance < kWarp; distance *= 2) {
    total.Merge(total.OfLaneAt(distance));
  }
  sums[thread] = total.sum;
  states[thread] = total.state;
  __syncthreads();
  if (thread >= block_quads) return;
  const int span = max(block_quads, kWarp);
  for (int other = thread + span; other < kThreads; other += span) {
    total.Merge({sums[other], states[other]});
  }

  const float scale = 1 / total.state.y;
  const int column = quad / 4 * 16 + quad % 4 * 2;
  const Index query = Index{blockIdx.y} * gridDim.x + blockIdx.x;
  auto* pairs = reinterpret_cast<std::uint32_t*>(p.mixed + query * p.latent_dim + column);
  if (column < p.latent_dim) pairs[0] = PackBf16(total.sum.x * scale, total.sum.y * scale);
  if (column + 8 < p.latent_dim) pairs[4] = PackBf16(total.sum.z * scale, total.sum.w * scale);
}

}  // namespace

void LaunchMlaCombine(Stream& stream, const MlaSpec& spec, Index rows, const MlaPartials& partials,
                      std::uint16_t* mixed) {
  const Index quads = RoundUp(spec.latent_dim, 16) / 4;
  unsigned block_quads = std::min(partials.quads, kThreads);
  while (block_quads > kLeastQuads &&
         rows * spec.heads * CeilDiv(quads, block_quads) < 2 * stream.gpu().multiprocessors) {
    block_quads /= 2;
  }
  stream.Launch(MlaCombineKernel, {dim3(spec.heads, rows, CeilDiv(quads, block_quads)), kThreads},
                CombineParams{partials, static_cast<int>(spec.latent_dim),
                              std::countr_zero(block_quads), mixed});
}

}  // namespace kimi::cuda
