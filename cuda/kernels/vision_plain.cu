// Attention among a grid's patches in float32, for `exact`.
// Work:     four lanes take one query of one head through all keys, and every fourth quad of it
//           each. The 32 queries of a block read the same key, so L1 serves all but one.
// Numerics: an online softmax under a whole-numbered ceiling (mla_tiles.cuh). Sums go in the order
//           of the keys, in two levels, so that the last of 67,000 still counts in full.
// Limits:   any head up to kMostVisionHeadDim. Reference: ReferenceBackend.
#include <cmath>

#include "cuda/kernels/mla_tiles.cuh"
#include "cuda/kernels/quads.cuh"
#include "cuda/kernels/vision_attention.h"

namespace kimi::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kLanes = 4;
constexpr int kQueries = kThreads / kLanes;
constexpr int kMostQuads = kMostVisionHeadDim / 4 / kLanes;
constexpr int kRunKeys = 256;

struct Params {
  PatchAttention attention;
  float scale;  // Gives scores in base 2.
};

// A lane's share of the weighted values of some keys, and the sum of the weights.
struct Sums {
  __device__ __forceinline__ void Scale(float factor) {
    weights *= factor;
#pragma unroll
    for (float4& quad : values) quad = quad * factor;
  }

  __device__ __forceinline__ void AddShrunk(const Sums& other, float factor) {
    weights = fmaf(factor, other.weights, weights);
#pragma unroll
    for (int i = 0; i < kMostQuads; ++i) values[i] = AddScaled(values[i], factor, other.values[i]);
  }

  float weights = 0;
  float4 values[kMostQuads] = {};
};

// The grid is [blocks of queries, heads].
__global__ void __launch_bounds__(kThreads, 1)
    PlainAttentionKernel(const __grid_constant__ Params params) {
  const auto& [heads, queries, out] = params.attention;
  const int head = blockIdx.y;
  const int lane = threadIdx.x % kLanes;
  const int row = blockIdx.x * kQueries + threadIdx.x / kLanes;
  const int pitch = static_cast<int>(heads.all.row_stride) / 4;
  const auto quads_of = [&](int part, Index patch) {
    return static_cast<const float4*>(heads.Row(part, head, patch).data) + lane;
  };
  const auto for_each_quad = [&](const auto& visit) {
#pragma unroll
    for (int i = 0; i < kMostQuads; ++i) {
      if (i * kLanes >= pitch) break;
      visit(i);
    }
  };
  WaitForPrevious();
  if (row - row % (kWarp / kLanes) >= queries.count) return;

  float4 query[kMostQuads] = {};
  const float4* stored =
      quads_of(PatchHeads::kQueries, queries.first + min(Index{row}, queries.count - 1));
  for_each_quad([&](int i) { query[i] = stored[i * kLanes]; });

  const float4* key = quads_of(PatchHeads::kKeys, 0);
  const float4* value = quads_of(PatchHeads::kValues, 0);
  float ceiling = kLowestCeiling;
  Sums all;
  for (int start = 0; start < heads.patches; start += kRunKeys) {
    const float earlier = ceiling;
    Sums run;
#pragma unroll 1
    for (int left = min(kRunKeys, heads.patches - start); left > 0; --left) {
      float product = 0;
      for_each_quad([&](int i) { product = AddDot(product, query[i], key[i * kLanes]); });
      product = QuadSum(product);
      if (product * params.scale > ceiling) {
        const float previous = ceiling;
        ceiling = RaiseCeiling(previous, product * params.scale);
        run.Scale(PowerOfTwo(previous - ceiling));
      }
      const float weight = PowerOfTwo(fmaf(product, params.scale, -ceiling));
      run.weights += weight;
      for_each_quad(
          [&](int i) { run.values[i] = AddScaled(run.values[i], weight, value[i * kLanes]); });
      key += pitch;
      value += pitch;
    }
    run.AddShrunk(all, PowerOfTwo(earlier - ceiling));
    all = run;
  }

  if (row >= queries.count) return;
  all.Scale(__fdividef(1, all.weights));
  const Activations result = out.From(row * out.row_stride + head * heads.head_dim);
  for_each_quad([&](int i) {
    const int quad = i * kLanes + lane;
    if (4 * quad < heads.head_dim) static_cast<float4*>(result.data)[quad] = all.values[i];
  });
}

}  // namespace

void LaunchPlainAttention(Stream& stream, const PatchAttention& attention) {
  const PatchHeads& heads = attention.heads;
  stream.Launch(PlainAttentionKernel,
                {dim3(CeilDiv(attention.queries.count, kQueries), heads.heads), kThreads},
                Params{attention, kLog2E / std::sqrt(static_cast<float>(heads.head_dim))});
}

}  // namespace kimi::cuda
