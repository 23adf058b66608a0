// Absorbed attention in float32: mixed[h] = sum_t softmax_t(scale * q[h] . kv[t]) * latent[t].
// Layout:   q is [absorbed | rotated part of the query]; the cache is paged, and of any type.
//           Offsets are 64-bit.
// Work:     a block takes one head of one row, 64 tokens at a time. Eight lanes score a token; then
//           each thread adds them to its own columns, which it keeps in `mixed`.
// Numerics: f32 online softmax. Each 64 are summed on their own before they join the total.
// Limits:   any widths. Reference: the scalar MlaAttend.
#include "cuda/kernels/mla_plain.h"

#include "cuda/kernels/cache_rows.cuh"

namespace kimi::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kLanesPerToken = 8;
constexpr int kTokensPerWarp = kWarp / kLanesPerToken;
constexpr int kPage = kPageTokens;
static_assert(kPage == 2 * kWarp, "a lane weighs two tokens");

struct PlainParams {
  BatchRows batch;
  float scale;
  int heads;
  int latent_dim;
  int nope_dim;
  int rope_dim;
  const float* absorbed;
  const float* queries;
  CacheLayer cache;
  float* mixed;
};

// This lane's share of a dot product with `count` values of a row, from `first`.
template <CacheType kType>
__device__ float PartialDot(const float* query, const CacheLayer& cache, const std::uint8_t* row,
                            int first, int count) {
  float sum = 0;
  for (int i = threadIdx.x % kLanesPerToken; i < count; i += kLanesPerToken) {
    sum += query[i] * ValueAt<kType>(cache, row, first + i);
  }
  return sum;
}

template <CacheType kType>
__device__ void ScorePage(const PlainParams& p, Index query, const std::uint8_t* const* rows,
                          int tokens, float* scores) {
  const float* absorbed = p.absorbed + query * p.latent_dim;
  const float* rotated = p.queries + query * (p.nope_dim + p.rope_dim) + p.nope_dim;
  for (int first = threadIdx.x / kWarp * kTokensPerWarp; first < tokens;
       first += kThreads / kLanesPerToken) {
    const int token = min(first + threadIdx.x % kWarp / kLanesPerToken, tokens - 1);
    const std::uint8_t* key = rows[token];
    float score = PartialDot<kType>(absorbed, p.cache, key, 0, p.latent_dim) +
                  PartialDot<kType>(rotated, p.cache, key, p.latent_dim, p.rope_dim);
#pragma unroll
    for (int distance = kLanesPerToken / 2; distance > 0; distance /= 2) {
      score += __shfl_xor_sync(kAllLanes, score, distance);
    }
    if (threadIdx.x % kWarp == (token - first) * kLanesPerToken) scores[token] = score * p.scale;
  }
}

template <CacheType kType>
__global__ void __launch_bounds__(kThreads) MlaPlainKernel(const PlainParams p) {
  __shared__ float scores[kPage];
  __shared__ float weights[kPage];
  __shared__ const std::uint8_t* rows[kPage];
  const Index query = blockIdx.x;
  const int row = blockIdx.x / p.heads;
  const int lane = threadIdx.x % kWarp;
  float* mixed = p.mixed + query * p.latent_dim;
  WaitForPrevious();
  const int length = p.batch.positions[row] + 1;

  float largest = -INFINITY;
  float total = 0;
  for (int start = 0; start < length; start += kPage) {
    const int tokens = min(length - start, kPage);
    __syncthreads();
    if (threadIdx.x < tokens) {
      rows[threadIdx.x] = p.cache.Row(p.batch.Slot(row, start + threadIdx.x));
    }
    __syncthreads();
    ScorePage<kType>(p, query, rows, tokens, scores);
    __syncthreads();

    const float low = lane < tokens ? scores[lane] : -INFINITY;
    const float high = lane + kWarp < tokens ? scores[lane + kWarp] : -INFINITY;
    const float previous = largest;
    largest = fmaxf(largest, LargestInWarp(fmaxf(low, high)));
    const float shrink = expf(previous - largest);
    const float2 weight = {expf(low - largest), expf(high - largest)};
    total = total * shrink + WarpSum(weight.x + weight.y);
    if (threadIdx.x < kWarp) {
      weights[lane] = weight.x;
      weights[lane + kWarp] = weight.y;
    }
    __syncthreads();

    for (int column = threadIdx.x; column < p.latent_dim; column += kThreads) {
      float sum = 0;
      for (int i = 0; i < tokens; ++i) sum += weights[i] * ValueAt<kType>(p.cache, rows[i], column);
      if (start > 0) sum += mixed[column] * shrink;
      mixed[column] = start + tokens == length ? sum / total : sum;
    }
  }
}

auto KernelFor(CacheType type) {
  if (type == CacheType::kF32) return MlaPlainKernel<CacheType::kF32>;
  return type == CacheType::kBf16 ? MlaPlainKernel<CacheType::kBf16>
                                  : MlaPlainKernel<CacheType::kFp8>;
}

}  // namespace

void LaunchMlaPlain(Stream& stream, const MlaAttendArgs& args, const float* absorbed,
                    float* mixed) {
  const MlaSpec& spec = args.spec;
  stream.Launch(KernelFor(args.cache.type), {dim3(args.batch.rows * spec.heads), kThreads},
                PlainParams{.batch = args.batch,
                            .scale = args.scale,
                            .heads = static_cast<int>(spec.heads),
                            .latent_dim = static_cast<int>(spec.latent_dim),
                            .nope_dim = static_cast<int>(spec.nope_dim),
                            .rope_dim = static_cast<int>(spec.rope_dim),
                            .absorbed = absorbed,
                            .queries = args.queries,
                            .cache = args.cache,
                            .mixed = mixed});
}

}  // namespace kimi::cuda
