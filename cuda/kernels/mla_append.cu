// The step before attention: rotates the queries, and caches [rms_norm(latent) | rotated key].
// Layout:   queries [rows, heads, nope + rope] and latents [rows, latent + rope] in f32; the cache
//           of any type. Offsets are 64-bit.
// Work:     a row's first block norms its latent. In its others, a thread turns one pair of the key
//           or of four heads. Angles and addresses are ready before the previous kernel ends.
// Numerics: the f32 angle is reduced in f64, so sines and cosines are good to 2e-7 at any position.
// Limits:   any widths. Reference: the scalar MlaAppend.
#include "cuda/kernels/mla_append.h"

#include <algorithm>

#include "cuda/kernels/cache_rows.cuh"
#include "cuda/kernels/turn.cuh"

namespace kimi::cuda {
namespace {

constexpr int kMaxThreads = 512;
constexpr int kHeadsPerThread = 4;

struct AppendParams {
  BatchRows batch;
  Rotation rotation;
  const std::uint8_t* norm;
  Encoding norm_encoding;
  float epsilon;
  int heads;
  int latent_dim;
  int nope_dim;
  int pairs;
  float* queries;
  const float* latents;
  CacheLayer cache;
};

__device__ void CacheLatent(const AppendParams& p, Index row, int position) {
  const int thread = threadIdx.x;
  const int threads = blockDim.x;
  const float* x = p.latents + row * p.cache.width;
  std::uint8_t* target = p.cache.Row(p.batch.Slot(row, position));
  const auto weight_at = [&](int i) {
    return i < p.latent_dim ? LoadFloat(p.norm, p.norm_encoding, i) : 0;
  };
  float weight = weight_at(thread);
  WaitForPrevious();

  float squares = 0;
  for (int i = thread; i < p.latent_dim; i += threads) squares += x[i] * x[i];
  const float scale = 1 / sqrtf(BlockSum(squares) / static_cast<float>(p.latent_dim) + p.epsilon);
  if (p.cache.type == CacheType::kFp8) {
    return StoreCoded(p.cache.fp8(), target, [&](int i) { return x[i] * scale * weight_at(i); });
  }
  for (int i = thread; i < p.latent_dim; i += threads) {
    Store(FloatsOf(p.cache, target), i, x[i] * scale * weight);
    weight = weight_at(i + threads);
  }
}

// Turns pair `pair` of the key if `first_head` is negative, or else of some heads' queries.
__device__ void Rotate(const AppendParams& p, Index row, int position, int first_head, int pair) {
  const Turn turn(p.rotation, position, pair);
  if (first_head < 0) {
    const int column = p.latent_dim + 2 * pair;
    const Activations target = FloatsOf(p.cache, p.cache.Row(p.batch.Slot(row, position)))
                                   .From(p.cache.type == CacheType::kFp8 ? 2 * pair : column);
    WaitForPrevious();
    const float2 key = turn(p.latents + row * p.cache.width + column);
    Store(target, 0, key.x);
    Store(target, 1, key.y);
    return;
  }
  const int width = p.nope_dim + 2 * p.pairs;
  float* x = p.queries + (row * p.heads + first_head) * width + p.nope_dim + 2 * pair;
  WaitForPrevious();
  float2 turned[kHeadsPerThread] = {};
#pragma unroll
  for (int i = 0; i < kHeadsPerThread; ++i) {
    if (first_head + i < p.heads) turned[i] = turn(x + i * width);
  }
#pragma unroll
  for (int i = 0; i < kHeadsPerThread; ++i) {
    if (first_head + i >= p.heads) break;
    x[i * width] = turned[i].x;
    x[i * width + 1] = turned[i].y;
  }
}

__global__ void __launch_bounds__(kMaxThreads) MlaAppendKernel(const AppendParams p) {
  const Index row = blockIdx.x;
  const int position = p.batch.positions[row];
  if (blockIdx.y == 0) return CacheLatent(p, row, position);
  const int item = (blockIdx.y - 1) * blockDim.x + threadIdx.x;
  const int first_head = (item / p.pairs - 1) * kHeadsPerThread;
  if (first_head < p.heads) Rotate(p, row, position, first_head, item % p.pairs);
}

}  // namespace

void LaunchMlaAppend(Stream& stream, const MlaAppendArgs& args) {
  const MlaSpec& spec = args.spec;
  const Index pairs = spec.rope_dim / 2;
  const Index items = (1 + CeilDiv(spec.heads, kHeadsPerThread)) * pairs;
  const Index threads = std::min<Index>(RoundUp(spec.latent_dim, kWarp), kMaxThreads);
  stream.Launch(MlaAppendKernel,
                {dim3(args.batch.rows, 1 + CeilDiv(items, threads)), static_cast<int>(threads)},
                AppendParams{.batch = args.batch,
                             .rotation = args.rotation,
                             .norm = args.latent_norm.data,
                             .norm_encoding = args.latent_norm.encoding,
                             .epsilon = args.epsilon,
                             .heads = static_cast<int>(spec.heads),
                             .latent_dim = static_cast<int>(spec.latent_dim),
                             .nope_dim = static_cast<int>(spec.nope_dim),
                             .pairs = static_cast<int>(pairs),
                             .queries = args.queries,
                             .latents = args.latents,
                             .cache = args.cache});
}

}  // namespace kimi::cuda
