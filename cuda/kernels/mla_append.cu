// The step before attention: rotates the queries, and caches [rms_norm(latent) | rotated key].
// For few rows it also absorbs key_up into the part of the queries that is not rotated.
// Layout:   queries [rows, heads, nope + rope] and latents [rows, latent + rope] in f32; the cache
//           of any type. Offsets are 64-bit.
// Work:     a row's first block norms its latent. In its others, a thread turns one pair of the key
//           or of four heads. Further blocks each absorb a piece of one head's key_up for all rows
//           (mla_heads.cuh). No block needs another's result. Angles, addresses and weights are
//           ready before the previous kernel ends.
// Numerics: the f32 angle is reduced in f64, so sines and cosines are good to 2e-7 at any position.
//           Absorbing rounds the queries to bf16, and sums in f32.
// Limits:   any widths. Reference: the scalar MlaAppend.
#include "cuda/kernels/mla_append.h"

#include <algorithm>

#include "cuda/kernels/cache_rows.cuh"
#include "cuda/kernels/mla_heads.cuh"
#include "cuda/kernels/turn.cuh"

namespace kimi::cuda {
namespace {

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
  int blocks_of_row;
};

struct AbsorbParams {
  HeadPiece piece;
  int pieces;  // Of a head.
  int rows;
  int heads;
  int latent_dim;
  int nope_dim;
  int query_width;
  const float* queries;
  std::uint16_t* absorbed;
};

struct Params {
  AppendParams append;
  unsigned append_blocks;
  AbsorbParams absorb;
};

__device__ void CacheLatent(const AppendParams& p, Index row, int position) {
  const int thread = threadIdx.x;
  const int threads = blockDim.x;
  const float* x = p.latents + row * p.cache.width;
  std::uint8_t* target = p.cache.Row(p.batch.Slot(row, position));
  const auto weight_at = [&](int i) {
    return i < p.latent_dim ? LoadFloat(p.norm, p.norm_encoding, i) : 0;
  };
  float2 weights = {weight_at(thread), weight_at(thread + threads)};
  WaitForPrevious();

  float squares = 0;
  for (int i = thread; i < p.latent_dim; i += threads) squares += x[i] * x[i];
  const float scale = 1 / sqrtf(BlockSum(squares) / static_cast<float>(p.latent_dim) + p.epsilon);
  if (p.cache.type == CacheType::kFp8) {
    return StoreCoded(p.cache.fp8(), target, [&](int i) { return x[i] * scale * weight_at(i); });
  }
  for (int i = thread; i < p.latent_dim; i += threads) {
    Store(FloatsOf(p.cache, target), i, x[i] * scale * weights.x);
    weights = {weights.y, weight_at(i + 2 * threads)};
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

__device__ void Absorb(const AbsorbParams& p, int head, int first_column) {
  extern __shared__ __align__(kChunkBytes) std::uint8_t piece_memory[];
  const std::uint32_t piece = SharedAddress(piece_memory);
  p.piece.Fetch(piece, head, first_column, 0);
  const int own_row = threadIdx.x % kWarp / 4;
  const float* query = p.queries + (Index{own_row} * p.heads + head) * p.query_width;
  std::uint16_t* absorbed = p.absorbed + Index{head} * p.latent_dim + first_column;
  WaitForPrevious();

  const auto pair = [&](int i) {
    float2 x{};
    if (own_row < p.rows && i < p.nope_dim) x = *reinterpret_cast<const float2*>(query + i);
    return PackBf16(x.x, x.y);
  };
  p.piece.Multiply(piece, pair, [&](int row, int column, float sum) {
    if (row >= p.rows || first_column + column >= p.latent_dim) return;
    absorbed[Index{row} * p.heads * p.latent_dim + column] =
        static_cast<std::uint16_t>(PackBf16(sum, 0));
  });
}

__global__ void __launch_bounds__(kHeadThreads, 4)
    MlaAppendKernel(const __grid_constant__ Params params) {
  if (blockIdx.x >= params.append_blocks) {
    const AbsorbParams& p = params.absorb;
    const int block = blockIdx.x - params.append_blocks;
    return Absorb(p, block / p.pieces, block % p.pieces * p.piece.outputs());
  }
  const AppendParams& p = params.append;
  const Index row = blockIdx.x / p.blocks_of_row;
  const int block = blockIdx.x % p.blocks_of_row;
  const int position = p.batch.positions[row];
  if (block == 0) return CacheLatent(p, row, position);
  const int item = (block - 1) * blockDim.x + threadIdx.x;
  const int first_head = (item / p.pairs - 1) * kHeadsPerThread;
  if (first_head < p.heads) Rotate(p, row, position, first_head, item % p.pairs);
}

Params AppendOnly(const MlaAppendArgs& args, int threads) {
  const MlaSpec& spec = args.spec;
  const Index pairs = spec.rope_dim / 2;
  const Index items = (1 + CeilDiv(spec.heads, kHeadsPerThread)) * pairs;
  const Index blocks_of_row = 1 + CeilDiv(items, threads);
  return {.append = {.batch = args.batch,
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
                     .cache = args.cache,
                     .blocks_of_row = static_cast<int>(blocks_of_row)},
          .append_blocks = static_cast<unsigned>(args.batch.rows * blocks_of_row)};
}

}  // namespace

void LaunchMlaAppend(Stream& stream, const MlaAppendArgs& args) {
  const int threads = std::min<Index>(RoundUp(args.spec.latent_dim, kWarp), kHeadThreads);
  const Params params = AppendOnly(args, threads);
  stream.Launch(MlaAppendKernel, {params.append_blocks, threads}, params);
}

void LaunchMlaAbsorb(Stream& stream, const MlaAttendArgs& args, std::uint16_t* absorbed,
                     const MlaAppendArgs* append) {
  const MlaSpec& spec = args.spec;
  const HeadPiece piece(args.key_up.Transpose(), PieceColumns(stream.gpu(), spec), spec.nope_dim);
  const Index pieces = CeilDiv(spec.latent_dim, piece.outputs());
  Params params = append != nullptr ? AppendOnly(*append, kHeadThreads) : Params{};
  params.absorb = {.piece = piece,
                   .pieces = static_cast<int>(pieces),
                   .rows = static_cast<int>(args.batch.rows),
                   .heads = static_cast<int>(spec.heads),
                   .latent_dim = static_cast<int>(spec.latent_dim),
                   .nope_dim = static_cast<int>(spec.nope_dim),
                   .query_width = static_cast<int>(spec.nope_dim + spec.rope_dim),
                   .queries = args.queries,
                   .absorbed = absorbed};
  stream.Launch(
      MlaAppendKernel,
      {dim3(params.append_blocks + spec.heads * pieces), kHeadThreads, piece.shared_bytes()},
      params);
}

}  // namespace kimi::cuda
