// Attention among a grid's patches, with no mask:
//           out[h] = sum_t softmax_t(q[h] . key[h][t] / sqrt(head_dim)) * value[h][t].
// Layout:   all in bf16 (see PatchHeads), so a tile is one run of memory. In shared memory a row
//           takes an odd number of chunks, and so eight rows meet no bank twice. Offsets are
//           64-bit.
// Work:     a block takes 128 queries of one head through tiles of 64 keys. A warp has 32 of them,
//           so each fragment that it reads serves two products; those of a narrow head stay in
//           registers. Values are copied while keys are multiplied, and keys while values are.
//           Neighbouring blocks have the same head, so that they share its keys in L2.
// Numerics: weights are rounded to bf16 (mla_tiles.cuh), and so is the result; sums are f32. A
//           row's bits do not depend on the rows beside it.
// Limits:   heads of 72, whose ninth chunk takes a product of half the depth, and of 128. Others
//           are padded to those. Reference: ReferenceBackend, to 1e-2 relative L2.
#include <cmath>

#include "backend/cuda_vision_sizes.h"
#include "cuda/kernels/band_softmax.cuh"
#include "cuda/kernels/vision_attention.h"

namespace kimi::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kBands = 2;  // Of 16 rows, in a warp.
constexpr int kWarpRows = 16 * kBands;
constexpr int kBlockRows = kThreads / kWarp * kWarpRows;
constexpr int kKeys = kVisionKeyTile;

struct Params {
  PatchAttention attention;
  float scale;  // Gives scores in base 2.
};

// Mma() for the first 8 of its 16 inputs.
__device__ void HalfMma(float (&sums)[4], std::uint32_t a0, std::uint32_t a1, std::uint32_t b) {
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a0), "r"(a1), "r"(b));
}

// One thread's part in a block's work.
template <int kWidth>
class Attender {
 public:
  static constexpr int kChunks = kWidth / kChunkColumns;
  static constexpr int kPitch = (kChunks | 1) * kChunkBytes;
  static constexpr int kSharedBytes = (kBlockRows + 2 * kKeys) * kPitch;
  static_assert(kSharedBytes <= kMaxSharedBytes);

  __device__ Attender(const Params& params, std::uint32_t shared)
      : p_(params.attention),
        scale_(params.scale),
        queries_(shared),
        keys_(queries_ + kBlockRows * kPitch),
        values_(keys_ + kKeys * kPitch) {}

  __device__ __forceinline__ void Run() {
    const int patches = p_.heads.patches;
    const uint4* keys = Chunks(PatchHeads::kKeys, 0);
    const uint4* values = Chunks(PatchHeads::kValues, 0);
    WaitForPrevious();
    FetchQueries();
    FetchTile(keys_, keys, 0);
    if constexpr (kHoldsQueries) HoldQueries();

#pragma unroll 1
    for (int start = 0; start < patches; start += kKeys) {
      const int left = patches - start;
      WaitForCopies<0>();
      __syncthreads();
      FetchTile(values_, values, start);
      Scores scores = {};
      Score(scores);
      WaitForCopies<0>();
      __syncthreads();
      if (left > kKeys) FetchTile(keys_, keys, start + kKeys);
      if (left < kKeys) Mask(left, scores);
      RaiseCeilings(scores, scale_, ceilings_, sums_);
      Accumulate(scores);
    }
    Store();
  }

 private:
  static constexpr int kOctets = kKeys / 8;
  static constexpr int kSteps = kChunks / 2;  // Of two chunks.
  static constexpr bool kOdd = kChunks % 2 != 0;
  static constexpr bool kHoldsQueries = kWidth == kNarrowVisionHead;
  static_assert(kHoldsQueries || !kOdd);
  static_assert(kOdd || kThreads % kChunks == 0);

  using Scores = float[kBands][kOctets][4];
  using Fragment = std::uint32_t[4];

  __device__ static unsigned Lane() { return threadIdx.x % kWarp; }
  __device__ static int Head() { return blockIdx.y; }
  __device__ static int RowInBlock() { return threadIdx.x / kWarp * kWarpRows; }
  __device__ static int WarpRow() { return blockIdx.x * kBlockRows + RowInBlock(); }

  __device__ static std::uint32_t Offset(unsigned row, unsigned chunk) {
    return row * kPitch + chunk * kChunkBytes;
  }

  // Of a tile's chunk number `i`, counted along its rows.
  __device__ static std::uint32_t Offset(unsigned i) {
    return (kOdd ? i : i + i / kChunks) * kChunkBytes;
  }

  __device__ const uint4* Chunks(int part, Index patch) const {
    return static_cast<const uint4*>(p_.heads.Row(part, Head(), patch).data);
  }

  // Rows past the last become zeros.
  __device__ __forceinline__ void FetchQueries() const {
    const int first = blockIdx.x * kBlockRows;
    const int chunks = min(static_cast<int>(p_.queries.count) - first, kBlockRows) * kChunks;
    const uint4* source = Chunks(PatchHeads::kQueries, p_.queries.first + first);
#pragma unroll
    for (int turn = 0; turn < kBlockRows * kChunks / kThreads; ++turn) {
      const int i = turn * kThreads + threadIdx.x;
      CopyAsync<kChunkBytes>(queries_ + Offset(i), source + min(i, chunks - 1),
                             i < chunks ? kChunkBytes : 0);
    }
    CommitCopies();
  }

  __device__ __forceinline__ static void FetchTile(std::uint32_t target, const uint4* rows,
                                                   int start) {
    constexpr int kAll = kKeys * kChunks;
    const uint4* source = rows + Index{start} * kChunks + threadIdx.x;
#pragma unroll
    for (int first = 0; first < kAll; first += kThreads) {
      if (first + kThreads > kAll && threadIdx.x >= kAll - first) break;
      CopyAsync<kChunkBytes>(target + Offset(threadIdx.x) + Offset(first), source + first);
    }
    CommitCopies();
  }

  __device__ __forceinline__ void LoadQueries(Fragment (&bands)[kBands], int step) const {
    const std::uint32_t first = queries_ + Offset(RowInBlock() + Lane() % 16, Lane() / 16);
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      LoadMatrices(bands[band], first + Offset(16 * band, 2 * step));
    }
  }

  // The odd chunk of 32 rows from `row`, as one matrix for each 8.
  template <bool kTransposed = false>
  __device__ __forceinline__ static void LoadOdd(Fragment& four, std::uint32_t tile, int row) {
    LoadMatrices<kTransposed>(four, tile + Offset(Lane(), kChunks - 1) + Offset(row, 0));
  }

  __device__ __forceinline__ void HoldQueries() {
    WaitForCopies<1>();
    __syncthreads();
#pragma unroll
    for (int step = 0; step < kSteps; ++step) LoadQueries(held_[step], step);
    if constexpr (kOdd) LoadOdd(held_odd_, queries_, RowInBlock());
  }

  __device__ __forceinline__ void Score(Scores& scores) {
    const std::uint32_t key = keys_ + Offset(Lane() / 16 * 8 + Lane() % 8, Lane() / 8 % 2);
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      auto& queries = held_[kHoldsQueries ? step : 0];
      if constexpr (!kHoldsQueries) LoadQueries(queries, step);
#pragma unroll
      for (int octet = 0; octet < kOctets; octet += 2) {
        Fragment keys;
        LoadMatrices(keys, key + Offset(8 * octet, 2 * step));
#pragma unroll
        for (int band = 0; band < kBands; ++band) {
          Mma(scores[band][octet], queries[band], keys[0], keys[1]);
          Mma(scores[band][octet + 1], queries[band], keys[2], keys[3]);
        }
      }
    }
    if constexpr (kOdd) {
      Fragment keys;
#pragma unroll
      for (int octet = 0; octet < kOctets; ++octet) {
        if (octet % 4 == 0) LoadOdd(keys, keys_, 8 * octet);
#pragma unroll
        for (int band = 0; band < kBands; ++band) {
          HalfMma(scores[band][octet], held_odd_[2 * band], held_odd_[2 * band + 1],
                  keys[octet % 4]);
        }
      }
    }
  }

  // Leaves only the first `count` keys.
  __device__ __forceinline__ static void Mask(int count, Scores& scores) {
    const int ahead = count - static_cast<int>(Lane() % 4 * 2);
#pragma unroll
    for (auto& band : scores) {
#pragma unroll
      for (int i = 0; i < 4 * kOctets; ++i) {
        if (i / 4 * 8 + i % 2 >= ahead) band[i / 4][i % 4] = -INFINITY;
      }
    }
  }

  __device__ __forceinline__ void Accumulate(const Scores& scores) {
    const std::uint32_t value = values_ + Offset(Lane() % 16, Lane() / 16);
    [[maybe_unused]] Fragment odd;
#pragma unroll
    for (int octet = 0; octet < kOctets; octet += 2) {
      Fragment weights[kBands];
      Weigh(scores, octet, scale_, ceilings_, weights, sums_);
      const auto add = [&](int chunk, const std::uint32_t* pair) {
#pragma unroll
        for (int band = 0; band < kBands; ++band) {
          Mma(sums_[band][chunk], weights[band], pair[0], pair[1]);
        }
      };
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        Fragment values;
        LoadMatrices<true>(values, value + Offset(8 * octet, 2 * step));
        add(2 * step, values);
        add(2 * step + 1, values + 2);
      }
      if constexpr (kOdd) {
        if (octet % 4 == 0) LoadOdd<true>(odd, values_, 8 * octet);
        add(kChunks - 1, odd + octet % 4);
      }
    }
  }

  __device__ __forceinline__ void Store() const {
    const int head_dim = p_.heads.head_dim;
    const int column = Lane() % 4 * 2;
#pragma unroll
    for (int i = 0; i < 2 * kBands; ++i) {
      const int row = WarpRow() + 8 * i + Lane() / 4;
      if (row >= p_.queries.count) continue;
      auto* out = static_cast<std::uint32_t*>(p_.out.data) +
                  (row * p_.out.row_stride + Head() * head_dim + column) / 2;
      const float share = __fdividef(1, sums_[i / 2][kChunks][i % 2 * 2]);
#pragma unroll
      for (int chunk = 0; chunk < kChunks; ++chunk) {
        const float* pair = sums_[i / 2][chunk] + i % 2 * 2;
        if (chunk * kChunkColumns + column < head_dim) {
          out[chunk * kChunkColumns / 2] = PackBf16(pair[0] * share, pair[1] * share);
        }
      }
    }
  }

  const PatchAttention& p_;
  const float scale_;
  const std::uint32_t queries_;  // These three are addresses in shared memory.
  const std::uint32_t keys_;
  const std::uint32_t values_;
  Fragment held_[kHoldsQueries ? kSteps : 1][kBands];  // All queries, or those of one step.
  Fragment held_odd_;
  float ceilings_[2 * kBands] = {kLowestCeiling, kLowestCeiling, kLowestCeiling, kLowestCeiling};
  float sums_[kBands][kChunks + 1][4] = {};  // The last chunk holds the sum of the weights.
};

// The grid is [blocks of queries, heads].
template <int kWidth>
__global__ void __launch_bounds__(kThreads, 2)
    VisionAttentionKernel(const __grid_constant__ Params params) {
  extern __shared__ __align__(kPanelRowBytes) std::uint8_t attention_memory[];
  Attender<kWidth>(params, SharedAddress(attention_memory)).Run();
}

template <int kWidth>
void LaunchFor(Stream& stream, const PatchAttention& attention) {
  const PatchHeads& heads = attention.heads;
  stream.Launch(VisionAttentionKernel<kWidth>,
                {dim3(CeilDiv(attention.queries.count, kBlockRows), heads.heads), kThreads,
                 Attender<kWidth>::kSharedBytes},
                Params{attention, kLog2E / std::sqrt(static_cast<float>(heads.head_dim))});
}

}  // namespace

void LaunchTensorAttention(Stream& stream, const PatchAttention& attention) {
  if (attention.heads.all.row_stride == kNarrowVisionHead) {
    return LaunchFor<kNarrowVisionHead>(stream, attention);
  }
  LaunchFor<kMostVisionHeadDim>(stream, attention);
}

}  // namespace kimi::cuda
