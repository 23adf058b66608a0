// The indexer's keys and scores: score[j] = sum_h weight[h] * max(query[h] . key[j], 0).
// Layout:   keys are paged, and of any type. Offsets are 64-bit.
// Work:     a row's warps take turns along its positions. On tensor cores all heads stay in a
//           warp's registers as the left operand, and keys go straight to the right one.
// Numerics: sums are f32. On tensor cores the queries are rounded to bf16.
// Limits:   tensor cores need a bf16 or FP8 cache and at most 32 heads of 128. The plain kernel
//           takes any. Reference: the scalar IndexAppend and SelectPositions.
#include <algorithm>

#include "cuda/kernels/cache_rows.cuh"
#include "cuda/kernels/indexer.h"

namespace kimi::cuda {
namespace {

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarp;
constexpr int kTensorDim = 128;
constexpr int kBands = 2;   // Of 16 heads.
constexpr int kOctets = 2;  // Of 8 positions, that a warp loads at once.
constexpr int kBlocksPerMultiprocessor = 4;

// Unlike fmaxf, it keeps a NaN.
__device__ float Relu(float x) { return x < 0 ? 0 : x; }

// A warp takes a row.
__global__ void __launch_bounds__(kWarp)
    IndexAppendKernel(const __grid_constant__ IndexAppendArgs args) {
  const int size = static_cast<int>(args.cache.width);
  const float* key = args.keys + Index{blockIdx.x} * size;
  std::uint8_t* out = args.cache.Row(args.batch.Slot(blockIdx.x, args.batch.positions[blockIdx.x]));
  const auto mean_of = [&](const auto& term) {
    float sum = 0;
    for (int i = threadIdx.x; i < size; i += kWarp) sum += term(key[i]);
    return __fdividef(WarpSum(sum), static_cast<float>(size));
  };
  WaitForPrevious();
  const float mean = mean_of([](float x) { return x; });
  const float scale =
      rsqrtf(mean_of([&](float x) { return (x - mean) * (x - mean); }) + args.epsilon);
  const auto value_at = [&](int i) {
    return fmaf((key[i] - mean) * scale, LoadFloat(args.norm.data, args.norm.encoding, i),
                LoadFloat(args.bias.data, args.bias.encoding, i));
  };
  if (args.cache.type == CacheType::kFp8) return StoreCoded(args.cache.fp8(), out, value_at);
  for (int i = threadIdx.x; i < size; i += kWarp) Store(FloatsOf(args.cache, out), i, value_at(i));
}

// The grids of these two are [rows, parts]. Here a thread takes a position.
__global__ void __launch_bounds__(kThreads) PlainScoresKernel(const __grid_constant__ IndexPass p) {
  const SelectPositionsArgs& args = p.args;
  const Index row = p.first_row + blockIdx.x;
  const int size = static_cast<int>(args.spec.head_dim);
  const Index length = args.batch.positions[row] + Index{1};
  WaitForPrevious();
  if (length <= args.spec.top_k) return;
  for (Index j = blockIdx.y * kThreads + threadIdx.x; j < length; j += gridDim.y * kThreads) {
    std::uint8_t* key = args.cache.Row(args.batch.Slot(row, j));
    float score = 0;
    for (Index head = row * args.spec.heads; head < (row + 1) * args.spec.heads; ++head) {
      const Activations query{const_cast<float*>(args.queries) + head * size};
      float product = 0;
      for (int col = 0; col < size; col += 4) {
        const float4 quad = args.cache.type == CacheType::kFp8
                                ? LoadCodedQuad(args.cache.fp8(), key, col)
                                : LoadQuad(FloatsOf(args.cache, key), col, size);
        product = AddDot(product, LoadQuad(query, col, size), quad);
      }
      score = fmaf(args.head_weights[head], Relu(product), score);
    }
    p.scores[blockIdx.x * p.stride + j] = score;
  }
}

constexpr int kPieces = kTensorDim / 32;

// One lane's share of a key, as pieces of eight values. A dot product may take its columns in any
// order, so four lanes take turns along the key, 16 bytes at a time.
struct Bf16Key {
  __device__ static int FirstColumn(int piece) { return 32 * piece + threadIdx.x % 4 * 8; }

  __device__ void Load(const void* cache, Index slot) {
    const uint4* key = static_cast<const uint4*>(cache) + slot * (kTensorDim / 8);
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) pieces[piece] = key[FirstColumn(piece) / 8];
  }
  __device__ uint4 Piece(int piece) const { return pieces[piece]; }

  uint4 pieces[kPieces];
};

struct Fp8Key {
  __device__ static int FirstColumn(int piece) {
    return piece / 2 * 64 + threadIdx.x % 4 * 16 + piece % 2 * 8;
  }

  __device__ void Load(const void* cache, Index slot) {
    constexpr Fp8Row kLayout{kTensorDim, 0};
    static_assert(kLayout.groups() == 1);
    const std::uint8_t* key = static_cast<const std::uint8_t*>(cache) + slot * kLayout.bytes();
#pragma unroll
    for (int i = 0; i < kPieces / 2; ++i) {
      codes[i] = *reinterpret_cast<const uint4*>(key + FirstColumn(2 * i));
    }
    scale = ScaleOf(kLayout, key, 0);
  }
  __device__ uint4 Piece(int piece) const {
    const uint4& both = codes[piece / 2];
    return WidenCodes(piece % 2 == 0 ? uint2{both.x, both.y} : uint2{both.z, both.w}, scale);
  }

  uint4 codes[kPieces / 2];
  float scale;
};

// One lane's share of a row's queries: the columns that it has of each key.
template <typename Key>
class Queries {
 public:
  __device__ Queries(const SelectPositionsArgs& args, Index row) {
#pragma unroll
    for (int i = 0; i < 2 * kBands; ++i) {
      const int head = 8 * i + threadIdx.x % kWarp / 4;
      const bool exists = head < args.spec.heads;
      const Index at = row * args.spec.heads + head;
      weights_[i] = exists ? args.head_weights[at] : 0;
#pragma unroll
      for (int step = 0; step < 2 * kPieces; ++step) {
        const int quad = Key::FirstColumn(step / 2) / 4 + step % 2;
        const auto* quads = reinterpret_cast<const float4*>(args.queries + at * kTensorDim);
        const uint2 bits = exists ? PackBf16(quads[quad]) : uint2{};
        operands_[i / 2][step][i % 2] = bits.x;
        operands_[i / 2][step][i % 2 + 2] = bits.y;
      }
    }
  }

  // Lanes 4g to 4g + 3 bring key g. Lane c gets the scores of keys 2c and 2c + 1.
  __device__ __forceinline__ float2 Score(const Key& stored) const {
    uint4 key[kPieces];
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) key[piece] = stored.Piece(piece);
    float2 scores{};
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      float sums[4] = {};
#pragma unroll
      for (int piece = 0; piece < kPieces; ++piece) {
        Mma(sums, operands_[band][2 * piece], key[piece].x, key[piece].y);
        Mma(sums, operands_[band][2 * piece + 1], key[piece].z, key[piece].w);
      }
      scores.x += weights_[2 * band] * Relu(sums[0]) + weights_[2 * band + 1] * Relu(sums[2]);
      scores.y += weights_[2 * band] * Relu(sums[1]) + weights_[2 * band + 1] * Relu(sums[3]);
    }
#pragma unroll
    for (int distance = 4; distance < kWarp; distance *= 2) {
      scores.x += __shfl_xor_sync(kAllLanes, scores.x, distance);
      scores.y += __shfl_xor_sync(kAllLanes, scores.y, distance);
    }
    return scores;
  }

 private:
  std::uint32_t operands_[kBands][2 * kPieces][4];
  float weights_[2 * kBands];
};

template <typename Key>
__global__ void __launch_bounds__(kThreads)
    TensorScoresKernel(const __grid_constant__ IndexPass p) {
  constexpr unsigned kAtOnce = 8 * kOctets;
  const SelectPositionsArgs& args = p.args;
  const Index row = p.first_row + blockIdx.x;
  const unsigned lane = threadIdx.x % kWarp;
  const unsigned last = args.batch.positions[row];
  const std::int32_t* table = args.batch.pages + args.batch.table_starts[row];
  unsigned first = (blockIdx.y * kWarps + threadIdx.x / kWarp) * kAtOnce;
  WaitForPrevious();
  if (last < args.spec.top_k || first > last) return;

  const Queries<Key> queries(args, row);
  for (; first <= last; first += gridDim.y * kWarps * kAtOnce) {
    Key keys[kOctets];
#pragma unroll
    for (int octet = 0; octet < kOctets; ++octet) {
      const Index slot = SlotIn(args.batch, table, min(first + 8 * octet + lane / 4, last));
      keys[octet].Load(args.cache.data, slot);
    }
    auto* out = reinterpret_cast<float2*>(p.scores + blockIdx.x * p.stride + first);
#pragma unroll
    for (int octet = 0; octet < kOctets; ++octet) {
      const float2 scores = queries.Score(keys[octet]);
      if (lane < 4) out[4 * octet + lane] = scores;
    }
  }
}

}  // namespace

void LaunchIndexAppend(Stream& stream, const IndexAppendArgs& args) {
  stream.Launch(IndexAppendKernel, {dim3(args.batch.rows), kWarp}, args);
}

void LaunchIndexScores(Stream& stream, const IndexPass& pass, bool round) {
  const IndexerSpec& spec = pass.args.spec;
  const CacheType type = pass.args.cache.type;
  const auto tensor_kernel =
      type == CacheType::kFp8 ? TensorScoresKernel<Fp8Key> : TensorScoresKernel<Bf16Key>;
  const bool tensor_cores =
      round && type != CacheType::kF32 && spec.head_dim == kTensorDim && spec.heads <= 16 * kBands;
  const Index blocks = Index{kBlocksPerMultiprocessor} * stream.gpu().multiprocessors;
  const Index parts = std::min(CeilDiv(blocks, pass.rows), CeilDiv(pass.stride, kThreads));
  stream.Launch(tensor_cores ? tensor_kernel : PlainScoresKernel,
                {dim3(pass.rows, parts), kThreads}, pass);
}

}  // namespace kimi::cuda
