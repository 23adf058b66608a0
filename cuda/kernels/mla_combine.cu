// Merges the splits of decode attention: mixed = sum_s 2^c[s] sums[s] / sum_s 2^c[s] weight[s].
// For few rows it goes on to out = value_up * mixed.
// Layout:   see MlaPartials. `mixed` is [rows, heads, latent] in bf16.
// Work:     a block takes some columns of one head of one row. The fewer heads and rows there are,
//           the more splits each can have, so the fewer columns a block takes and the more of its
//           threads share the splits of a column.
//           With value_up, a block takes those columns of all rows, and multiplies them by the
//           piece of the matrix that it fetched before the previous kernel ended (mla_heads.cuh).
//           So splits and weights are each read once. A head's last block adds up the products.
// Numerics: f32, in a fixed order. A split that saw no token has weight 0, never NaN.
// Limits:   latent is a multiple of 8. Checked together with the decode kernel.
#include "cuda/kernels/mla_combine.h"

#include <algorithm>
#include <bit>

#include "cuda/kernels/common.cuh"
#include "cuda/kernels/mla_heads.cuh"

namespace kimi::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kLeastQuads = 4;  // Of a block.
constexpr int kLoadsInFlight = 6;

struct CombineParams {
  MlaPartials partials;
  int latent_dim;
  int block_quads_log2;
  std::uint16_t* mixed;
};

struct ValuesParams {
  MlaPartials partials;
  HeadPiece piece;
  int rows;
  int value_dim;
  int block_quads_log2;
  int row_threads_log2;
  float* products;  // [heads, pieces, rows, value]
  unsigned* arrivals;
  float* out;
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

// The first of the columns of a quad. The others are 1, 8 and 9 further on.
__device__ int ColumnOf(int quad) { return quad / 4 * 16 + quad % 4 * 2; }

// Called by all of a block. Each team of `team_threads`, a power of two and whole warps, merges
// 2^quads_log2 quads of one query. Its first threads get one each, in bf16.
template <int kBlockThreads>
__device__ __forceinline__ uint2 MergeSplits(const MlaPartials& partials, MlaSplits splits,
                                             int head, int first_quad, int quads_log2,
                                             int team_threads) {
  __shared__ float4 sums[kBlockThreads];
  __shared__ float2 states[kBlockThreads];
  const int member = threadIdx.x & (team_threads - 1);
  const int quads = 1 << quads_log2;
  const int sharers = team_threads >> quads_log2;
  const int quad = first_quad + (member & (quads - 1));

  Partial total = Partial::Empty();
  for (int first = member >> quads_log2; first < splits.count; first += kLoadsInFlight * sharers) {
    Partial loaded[kLoadsInFlight];
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      const int split = first + i * sharers;
      const Index at = splits.first + split * partials.split_stride + head;
      loaded[i] = split < splits.count
                      ? Partial{partials.sums[at * partials.quads + quad], partials.states[at]}
                      : Partial::Empty();
    }
#pragma unroll
    for (const Partial& partial : loaded) total.Merge(partial);
  }

  for (int distance = quads; distance < kWarp; distance *= 2) {
    total.Merge(total.OfLaneAt(distance));
  }
  sums[threadIdx.x] = total.sum;
  states[threadIdx.x] = total.state;
  __syncthreads();
  if (member >= quads) return {};
  const int span = max(quads, kWarp);
  for (int other = span; other < team_threads; other += span) {
    total.Merge({sums[threadIdx.x + other], states[threadIdx.x + other]});
  }
  const float scale = 1 / total.state.y;
  return {PackBf16(total.sum.x * scale, total.sum.y * scale),
          PackBf16(total.sum.z * scale, total.sum.w * scale)};
}

// The grid is [heads, rows, columns].
__global__ void __launch_bounds__(kThreads) MlaCombineKernel(const CombineParams p) {
  const int first_quad = blockIdx.z << p.block_quads_log2;
  WaitForPrevious();
  const uint2 mixed = MergeSplits<kThreads>(p.partials, p.partials.splits[blockIdx.y], blockIdx.x,
                                            first_quad, p.block_quads_log2, kThreads);
  if (threadIdx.x >> p.block_quads_log2 != 0) return;
  const int column = ColumnOf(first_quad + threadIdx.x);
  const Index query = Index{blockIdx.y} * gridDim.x + blockIdx.x;
  auto* pairs = reinterpret_cast<std::uint32_t*>(p.mixed + query * p.latent_dim + column);
  if (column < p.latent_dim) pairs[0] = mixed.x;
  if (column + 8 < p.latent_dim) pairs[4] = mixed.y;
}

// Adds up a head's products, with all of a sum's loads in flight at once.
__device__ void AddProducts(const ValuesParams& p, int head, const float* products) {
  constexpr int kBatch = 16;
  const int pieces = gridDim.x;
  const int count = p.rows * p.value_dim;
  for (int i = 2 * threadIdx.x; i < count; i += 2 * kHeadThreads) {
    float2 sum{};
    for (int first = 0; first < pieces; first += kBatch) {
      float2 loaded[kBatch] = {};
#pragma unroll
      for (int j = 0; j < kBatch; ++j) {
        const float* source = products + (first + j) * count + i;
        if (first + j < pieces) loaded[j] = __ldcg(reinterpret_cast<const float2*>(source));
      }
#pragma unroll
      for (const float2& product : loaded) sum = {sum.x + product.x, sum.y + product.y};
    }
    float* out =
        p.out + (Index{i / p.value_dim} * gridDim.y + head) * p.value_dim + i % p.value_dim;
    out[0] = sum.x;
    out[1] = sum.y;
  }
}

// The grid is [pieces, heads].
__global__ void __launch_bounds__(kHeadThreads, 3) MlaValuesKernel(const ValuesParams p) {
  extern __shared__ __align__(kChunkBytes) std::uint8_t piece_memory[];
  __shared__ std::uint32_t mixed[kFewRows]
                                [kMostPieceSide / 2 + 4];  // Pairs. Padded, for the banks.
  const std::uint32_t piece = SharedAddress(piece_memory);
  const int head = blockIdx.y;
  p.piece.Fetch(piece, head, 0, blockIdx.x * p.piece.inputs());
  const int team = threadIdx.x >> p.row_threads_log2;
  const int member = threadIdx.x - (team << p.row_threads_log2);
  WaitForPrevious();

  const MlaSplits splits = team < p.rows ? p.partials.splits[team] : MlaSplits{};
  const uint2 quad =
      MergeSplits<kHeadThreads>(p.partials, splits, head, blockIdx.x << p.block_quads_log2,
                                p.block_quads_log2, 1 << p.row_threads_log2);
  if (member >> p.block_quads_log2 == 0) {
    mixed[team][ColumnOf(member) / 2] = quad.x;
    mixed[team][ColumnOf(member) / 2 + 4] = quad.y;
  }
  __syncthreads();

  const int own_row = threadIdx.x % kWarp / 4;
  const int count = p.rows * p.value_dim;
  float* products = p.products + Index{head} * gridDim.x * count;
  p.piece.Multiply(
      piece,
      [&](int i) { return own_row < p.rows && i < p.piece.inputs() ? mixed[own_row][i / 2] : 0; },
      [&](int row, int output, float sum) {
        if (row >= p.rows || output >= p.value_dim) return;
        products[blockIdx.x * count + row * p.value_dim + output] = sum;
      });
  if (IsLastToArrive(p.arrivals + head, gridDim.x)) AddProducts(p, head, products);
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

Index MlaValuesScratchBytes(const Gpu& gpu, const MlaSpec& spec, Index max_rows) {
  const Index pieces = CeilDiv(spec.latent_dim, PieceColumns(gpu, spec));
  return BytesOf<float>(spec.heads * pieces * std::min(max_rows, kFewRows) * kMostPieceSide);
}

void LaunchMlaValues(Stream& stream, const MlaAttendArgs& args, const MlaPartials& partials,
                     float* scratch, unsigned* arrivals) {
  const MlaSpec& spec = args.spec;
  const unsigned columns = PieceColumns(stream.gpu(), spec);
  const unsigned rows = args.batch.rows;
  const HeadPiece piece(args.value_up, spec.value_dim, columns);
  stream.Launch(
      MlaValuesKernel,
      {dim3(CeilDiv(spec.latent_dim, columns), spec.heads), kHeadThreads, piece.shared_bytes()},
      ValuesParams{.partials = partials,
                   .piece = piece,
                   .rows = static_cast<int>(rows),
                   .value_dim = static_cast<int>(spec.value_dim),
                   .block_quads_log2 = std::countr_zero(columns / 4),
                   .row_threads_log2 = std::countr_zero(kHeadThreads / std::bit_ceil(rows)),
                   .products = scratch,
                   .arrivals = arrivals,
                   .out = args.out});
}

}  // namespace kimi::cuda
