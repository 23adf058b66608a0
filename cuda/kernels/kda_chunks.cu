// The parts of chunked KDA (kda.h) that need no state: preparing a chunk, and finishing its output.
// Maths:    with D(j, i) the product of the decays of tokens j + 1 to i, D(i) that of all up to i,
//           A_ij = k_i . D(j, i) k_j and B_ij = q_i . D(j, i) k_j:
//             W_i  = beta_i (-D(i) k_i - sum_{j < i} A_ij W_j)
//             U0_i = beta_i (v_i - sum_{j < i} A_ij U0_j)
//             Q_i  = D(i) q_i + sum_{j <= i} B_ij W_j
//             O0_i = sum_{j <= i} B_ij U0_j
//             K_j  = D(j, last) k_j
// Work:     a block takes one chunk of one head. Sixteen threads age one key through the chunk,
//           for A and B; then a thread substitutes down one column of W or of U0.
// Numerics: float32. Decays are only ever multiplied together, never divided by, so none is too
//           strong; and nothing is inverted, so keys may be parallel.
// Limits:   heads of 128 and four taps. Reference: the scalar Kda.
#include "cuda/kernels/kda.cuh"

namespace kimi::cuda {
namespace {

constexpr int kRows = kKdaChunkRows;
constexpr int kThreads = 2 * kKdaSize;
constexpr int kWarps = kThreads / kWarp;
constexpr int kPitch = kKdaSize + 8;  // Four rows' pairs of columns meet no bank twice.

using Tile = float[kRows][kPitch];

struct __align__(16) Shared {
  Tile inputs[3];  // Queries, keys and values. The first two become Q and W.
  Tile decays;
  Tile aged_keys;
  float key_overlaps[kRows][kRows];
  float query_overlaps[kRows][kRows];
  float strengths[kRows];
};

__device__ float4& QuadOf(Tile& tile, int token, int quad) {
  return reinterpret_cast<float4*>(tile[token])[quad];
}

// The block's place. The grid is [chunks, heads].
struct Place {
  __device__ Place(const KdaWork& work, const ChunkSpan& span)
      : head(work.args, span.sequence, blockIdx.y),
        first((blockIdx.x - span.first) * kRows),
        count(min(head.rows() - first, kRows)),
        chunk(work.chunks[Index{blockIdx.x} * gridDim.y + blockIdx.y]) {}

  KdaHead head;
  int first;  // Token.
  int count;
  KdaChunk& chunk;
};

// A thread takes one channel of half of the tokens. Tokens past the end change nothing.
__device__ void ReadTokens(const Place& place, Shared& shared) {
  const KdaHead& head = place.head;
  const int channel = threadIdx.x % kKdaSize;
  const int begin = threadIdx.x / kKdaSize * (kRows / 2);
#pragma unroll 1
  for (int part = 0; part < 3; ++part) {
    const Matrix& weights = head.Convolution(part);
    const float4 taps = LoadFloats(weights.Row(blockIdx.y), weights.encoding, kKdaTaps * channel);
    float x[kKdaTaps - 1 + kRows / 2];
#pragma unroll
    for (int i = 0; i < kKdaTaps - 1 + kRows / 2; ++i) {
      const int token = begin + i - (kKdaTaps - 1);
      x[i] = token < place.count ? head.Input(part, place.first + token, channel) : 0;
    }
#pragma unroll
    for (int i = 0; i < kRows / 2; ++i) {
      const float sum = AddDot(0, taps, {x[i], x[i + 1], x[i + 2], x[i + 3]});
      shared.inputs[part][begin + i][channel] = begin + i < place.count ? Gated(sum, sum) : 0;
    }
  }
  const float rate = head.Rate();
  const float bias = head.Bias(channel);
#pragma unroll 4
  for (int token = begin; token < begin + kRows / 2; ++token) {
    shared.decays[token][channel] =
        token < place.count ? head.Decay(place.first + token, channel, rate, bias) : 1;
  }
  if (const int token = threadIdx.x; token < kRows) {
    shared.strengths[token] = token < place.count ? head.Strength(place.first + token) : 0;
  }
}

__device__ void SetLengths(const KdaHead& head, Shared& shared) {
  for (int token = threadIdx.x / kWarp; token < kRows; token += kWarps) {
    float4& query = QuadOf(shared.inputs[0], token, threadIdx.x % kWarp);
    float4& key = QuadOf(shared.inputs[1], token, threadIdx.x % kWarp);
    query = query * head.QueryScale(WarpSum(AddDot(0, query, query)));
    key = key * KdaHead::KeyScale(WarpSum(AddDot(0, key, key)));
  }
}

// A warp takes two keys, and a lane eight channels of one. Entries of later keys are never used.
__device__ void RelateTokens(Shared& shared) {
  const int first = 2 * (threadIdx.x / kWarp);
  const int j = first + threadIdx.x % 2;
  const int slice = threadIdx.x % kWarp / 2;
  float4 aged[2] = {QuadOf(shared.inputs[1], j, slice), QuadOf(shared.inputs[1], j, slice + kRows)};
  float by_key[kRows] = {};
  float by_query[kRows] = {};
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    if (i < first) continue;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int quad = slice + half * kRows;
      const float4 decay = QuadOf(shared.decays, i, quad);
      if (i > j) aged[half] = aged[half] * decay;
      by_query[i] = AddDot(by_query[i], aged[half], QuadOf(shared.inputs[0], i, quad));
      by_key[i] = AddDot(by_key[i], aged[half], QuadOf(shared.inputs[1], i, quad));
    }
  }
  shared.key_overlaps[slice][j] = SumAcrossGroups(by_key);
  shared.query_overlaps[slice][j] = SumAcrossGroups(by_query);
  QuadOf(shared.aged_keys, j, slice) = aged[0];
  QuadOf(shared.aged_keys, j, slice + kRows) = aged[1];
}

// Half of the block makes W and Q, and the other half U0 and O0.
__device__ void Substitute(const Place& place, float* out, Shared& shared) {
  const bool of_keys = threadIdx.x < kKdaSize;
  const int col = threadIdx.x % kKdaSize;
  float solved[kRows];
  float decay = 1;
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    float& query = shared.inputs[0][i][col];
    float& key = shared.inputs[1][i][col];
    if (of_keys) decay *= shared.decays[i][col];
    float rest = of_keys ? -decay * key : shared.inputs[2][i][col];
    float mixed = of_keys ? decay * query : 0;
#pragma unroll
    for (int j = 0; j < i; ++j) {
      rest = fmaf(-shared.key_overlaps[i][j], solved[j], rest);
      mixed = fmaf(shared.query_overlaps[i][j], solved[j], mixed);
    }
    solved[i] = shared.strengths[i] * rest;
    mixed = fmaf(shared.query_overlaps[i][i], solved[i], mixed);
    if (of_keys) {
      key = solved[i];
      query = mixed;
    } else {
      place.chunk.values[i][col] = solved[i];
      if (i < place.count) out[place.head.Offset(place.first + i) + col] = mixed;
    }
  }
  if (of_keys) place.chunk.operands.decay[col] = decay;
}

__device__ uint4 Operand(float2 front, float2 back) {
  const uint2 a = SplitBf16(front.x, front.y);
  const uint2 b = SplitBf16(back.x, back.y);
  return {a.x, b.x, a.y, b.y};
}

__device__ void PackOperands(const Shared& shared, KdaChunk::Operands& operands) {
  const int lane = threadIdx.x % kWarp;
  const int warp = threadIdx.x / kWarp;
  const int g = lane / 4;
  const int c = lane % 4;
  static_assert(kWarps == kKdaSize / 16);
#pragma unroll
  for (int tile = 0; tile < 4; ++tile) {
    const auto* pairs = reinterpret_cast<const float2*>(shared.inputs[tile < 2][tile % 2 * 8 + g]);
    operands.probes[warp][tile][lane] = Operand(pairs[8 * warp + c], pairs[8 * warp + c + 4]);
  }
#pragma unroll
  for (int tile = 2 * warp; tile < 2 * warp + 2; ++tile) {
    const auto at = [&](int token) { return shared.aged_keys[2 * c + token][8 * tile + g]; };
    operands.keys[tile][lane] = Operand({at(0), at(1)}, {at(8), at(9)});
  }
}

__global__ void __launch_bounds__(kThreads) KdaPrepareKernel(const __grid_constant__ KdaWork work) {
  __shared__ Shared shared;
  const ChunkSpan span = SpanOfChunk(work, blockIdx.x);
  WaitForPrevious();
  if (span.count == 0) return;
  const Place place(work, span);
  ReadTokens(place, shared);
  if (place.first + place.count == place.head.rows()) place.head.SaveHistory();
  __syncthreads();
  SetLengths(place.head, shared);
  __syncthreads();
  RelateTokens(shared);
  __syncthreads();
  Substitute(place, work.args.out, shared);
  __syncthreads();
  PackOperands(shared, place.chunk.operands);
}

// A warp takes a token.
__global__ void __launch_bounds__(kRows* kWarp)
    KdaFinishKernel(const __grid_constant__ KdaWork work) {
  const ChunkSpan span = SpanOfChunk(work, blockIdx.x);
  WaitForPrevious();
  if (span.count == 0) return;
  const Place place(work, span);
  const int token = threadIdx.x / kWarp;
  if (token >= place.count) return;
  const float* own = work.args.out + place.head.Offset(place.first + token);
  place.head.WriteOutput(place.first + token,
                         [&](int i) { return own[i] + place.chunk.values[token][i]; });
}

}  // namespace

void LaunchKdaPrepare(Stream& stream, const KdaWork& work) {
  stream.Launch(KdaPrepareKernel, {dim3(work.most_chunks, work.args.spec.heads), kThreads}, work);
}

void LaunchKdaFinish(Stream& stream, const KdaWork& work) {
  stream.Launch(KdaFinishKernel, {dim3(work.most_chunks, work.args.spec.heads), kRows * kWarp},
                work);
}

}  // namespace kimi::cuda
