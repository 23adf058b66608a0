// Causal attention over a slab of expanded cache:
//           out[h] = sum_t softmax_t(scale * q[h] . [key[h][t] | rope[t]]) * value[h][t].
// Layout:   q and out in f32; the slab in bf16 (see MlaSlab), its rotated keys shared by all heads.
//           Offsets are 64-bit.
// Work:     a block takes 128 rows of one head, the longest first, through tiles of 64 tokens. A
//           warp has 32 of the rows, so each fragment that it reads serves two products. Values
//           are copied while keys are multiplied, and keys while values are. Slabs are chained:
//           one takes up the softmax where the last left it.
// Numerics: queries and weights are rounded to bf16 (mla_tiles.cuh); sums are f32.
// Limits:   latent 512, nope 128, rope 64 and value 128; or multiples of 8, the last three to 64.
//           Reference: the host's attention in tests/gpu, which rounds in the same places.
#include "cuda/kernels/mla_prefill.h"

#include "cuda/kernels/band_softmax.cuh"

namespace kimi::cuda {
namespace {

constexpr int kFullLatent = 512;
constexpr int kFullWidth = 128;  // Of a head's keys, less the rotated part, and of its values.
constexpr int kSmallWidth = 64;  // Narrower heads are padded with zeros.
constexpr int kRope = kPanelColumns;
constexpr int kThreads = 128;
constexpr int kBands = 2;  // Of 16 rows, in a warp.
constexpr int kWarpRows = 16 * kBands;
constexpr int kBlockRows = kThreads / kWarp * kWarpRows;
constexpr int kTokens = kPageTokens;                  // Of a tile.
constexpr int kRowsAtOnce = kThreads / kPanelChunks;  // When a block fills a panel.

using QueryLayout = TileLayout<kBlockRows>;
using TokenLayout = TileLayout<kTokens>;

struct PrefillParams {
  float scale;  // Gives scores in base 2.
  int rows;
  int heads;
  int latent_dim;
  int nope_dim;
  int rope_dim;
  int value_dim;
  int tokens;
  int padded_tokens;
  int first_position;
  bool resumes;
  const float* queries;
  const std::uint16_t* cache_rows;
  const std::uint16_t* keys;
  const std::uint16_t* values;
  float2* states;
  float* out;
};

template <int kWidth>
struct PrefillShared {
  std::uint8_t queries[kBlockRows * (kWidth + kRope) * 2];
  std::uint8_t keys[kTokens * (kWidth + kRope) * 2];
  std::uint8_t values[kTokens * kWidth * 2];
};

// One thread's part in a block's work.
template <int kWidth>
class Prefiller {
 public:
  using Shared = PrefillShared<kWidth>;

  __device__ Prefiller(const PrefillParams& params, Shared& shared) : p_(params), shared_(shared) {}

  __device__ __forceinline__ void Run() {
    const int end = Limit(min(FirstRow() + kBlockRows, p_.rows) - 1) + 1;
    WaitForPrevious();
    FetchKeys(0);
    StageQueries();
    if (p_.resumes) Resume();

#pragma unroll 1
    for (int start = 0; start < end; start += kTokens) {
      WaitForCopies<0>();
      __syncthreads();
      FetchValues(start);
      const bool sees_tile = WarpRow() < p_.rows && start <= Limit(WarpRow() + kWarpRows - 1);
      Scores scores = {};
      if (sees_tile) Score(scores);
      WaitForCopies<0>();
      __syncthreads();
      if (start + kTokens < end) FetchKeys(start + kTokens);
      if (sees_tile) {
        if (start + kTokens - 1 > Limit(WarpRow())) Mask(start, scores);
        RaiseCeilings(scores, p_.scale, ceilings_, sums_);
        Accumulate(scores);
      }
    }
    Store();
  }

 private:
  static constexpr bool kPadded = kWidth != kFullWidth;
  static constexpr int kPanels = kWidth / kPanelColumns;
  static constexpr int kChunks = kWidth / kChunkColumns;
  static constexpr int kOctets = kTokens / 8;
  static_assert(sizeof(Shared) <= kMaxSharedBytes);

  using Scores = float[kBands][kOctets][4];

  __device__ static unsigned Lane() { return threadIdx.x % kWarp; }
  __device__ static int Head() { return blockIdx.x; }
  __device__ static int FirstRow() { return (gridDim.y - 1 - blockIdx.y) * kBlockRows; }
  __device__ static int WarpRow() { return FirstRow() + threadIdx.x / kWarp * kWarpRows; }

  // The lane's row in the upper or lower half of a band.
  __device__ static int Row(int band, int half) {
    return WarpRow() + 16 * band + 8 * half + Lane() / 4;
  }

  __device__ int LatentDim() const { return kPadded ? p_.latent_dim : kFullLatent; }
  __device__ int NopeDim() const { return kPadded ? p_.nope_dim : kWidth; }
  __device__ int RopeDim() const { return kPadded ? p_.rope_dim : kRope; }
  __device__ int ValueDim() const { return kPadded ? p_.value_dim : kWidth; }

  // The last token of the slab that a row sees.
  __device__ int Limit(int row) const { return min(p_.first_position + row, p_.tokens - 1); }

  // Starts copying `columns` of a tile's rows, which lie `pitch` apart, to `panels` panels.
  __device__ __forceinline__ static void Copy(std::uint8_t* target, int panels,
                                              const std::uint16_t* rows, int pitch, int columns) {
    const int row = threadIdx.x / kPanelChunks;
    const int chunk = threadIdx.x % kPanelChunks;
    const bool inside = !kPadded || chunk * kChunkColumns < columns;
    const std::uint32_t first = SharedAddress(target) + TokenLayout::Offset(row, chunk);
    const std::uint16_t* source = rows + (row * pitch + (inside ? chunk * kChunkColumns : 0));
#pragma unroll
    for (int down = 0; down < kTokens; down += kRowsAtOnce) {
#pragma unroll
      for (int panel = 0; panel < panels; ++panel) {
        CopyAsync<kChunkBytes>(first + down * kPanelRowBytes + panel * TokenLayout::kPanelBytes,
                               source + down * pitch + panel * kPanelColumns,
                               inside ? kChunkBytes : 0);
      }
    }
  }

  __device__ __forceinline__ void FetchKeys(int start) {
    const Index token = Index{Head()} * p_.padded_tokens + start;
    const int pitch = LatentDim() + RopeDim();
    Copy(shared_.keys, kPanels, p_.keys + token * NopeDim(), NopeDim(), NopeDim());
    Copy(shared_.keys + kPanels * TokenLayout::kPanelBytes, 1,
         p_.cache_rows + Index{start} * pitch + LatentDim(), pitch, RopeDim());
    CommitCopies();
  }

  __device__ __forceinline__ void FetchValues(int start) {
    const Index token = Index{Head()} * p_.padded_tokens + start;
    Copy(shared_.values, kPanels, p_.values + token * ValueDim(), ValueDim(), ValueDim());
    CommitCopies();
  }

  __device__ __forceinline__ void StageQueries() {
    constexpr int kRowThreads = kPanelColumns / 4;
    const int column = threadIdx.x % kRowThreads * 4;
#pragma unroll 8
    for (int row = threadIdx.x / kRowThreads; row < kBlockRows; row += kThreads / kRowThreads) {
      const Index at = Index{FirstRow() + row} * p_.heads + Head();
      const float* query = p_.queries + at * (NopeDim() + RopeDim()) + column;
      std::uint8_t* target = shared_.queries + QueryLayout::Offset(row, column / kChunkColumns) +
                             column % kChunkColumns * 2;
#pragma unroll
      for (int panel = 0; panel <= kPanels; ++panel) {
        const bool rotated = panel == kPanels;
        float4 x{};
        if (FirstRow() + row < p_.rows && column < (rotated ? RopeDim() : NopeDim())) {
          x = __ldg(reinterpret_cast<const float4*>(query +
                                                    (rotated ? NopeDim() : panel * kPanelColumns)));
        }
        *reinterpret_cast<uint2*>(target + panel * QueryLayout::kPanelBytes) = {PackBf16(x.x, x.y),
                                                                                PackBf16(x.z, x.w)};
      }
    }
  }

  __device__ __forceinline__ void Score(Scores& scores) const {
    const std::uint32_t query =
        QueryLayout::Offset(threadIdx.x / kWarp * kWarpRows + Lane() % 16, Lane() / 16);
    const std::uint32_t key = TokenLayout::Offset(Lane() / 16 * 8 + Lane() % 8, Lane() / 8 % 2);
#pragma unroll
    for (int chunk = 0; chunk < kChunks + kPanelChunks; chunk += 2) {
      std::uint32_t queries[kBands][4];
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        LoadMatrices(queries[band],
                     SharedAddress(shared_.queries) + QueryLayout::Step(query, 16 * band, chunk));
      }
#pragma unroll
      for (int octet = 0; octet < kOctets; octet += 2) {
        std::uint32_t keys[4];
        LoadMatrices(keys, SharedAddress(shared_.keys) + TokenLayout::Step(key, 8 * octet, chunk));
#pragma unroll
        for (int band = 0; band < kBands; ++band) {
          Mma(scores[band][octet], queries[band], keys[0], keys[1]);
          Mma(scores[band][octet + 1], queries[band], keys[2], keys[3]);
        }
      }
    }
  }

  __device__ __forceinline__ void Mask(int start, Scores& scores) const {
#pragma unroll
    for (int i = 0; i < 2 * kBands; ++i) {
      const int half = i % 2;
      const int ahead = Limit(Row(i / 2, half)) - start - static_cast<int>(Lane() % 4 * 2);
#pragma unroll
      for (int octet = 0; octet < kOctets; ++octet) {
        float* pair = scores[i / 2][octet] + 2 * half;
        if (8 * octet > ahead) pair[0] = -INFINITY;
        if (8 * octet + 1 > ahead) pair[1] = -INFINITY;
      }
    }
  }

  __device__ __forceinline__ void Accumulate(const Scores& scores) {
    const std::uint32_t value = TokenLayout::Offset(Lane() % 16, Lane() / 16);
#pragma unroll
    for (int octet = 0; octet < kOctets; octet += 2) {
      std::uint32_t weights[kBands][4];
      Weigh(scores, octet, p_.scale, ceilings_, weights, sums_);
#pragma unroll
      for (int chunk = 0; chunk < kChunks; chunk += 2) {
        std::uint32_t values[4];
        LoadMatrices<true>(
            values, SharedAddress(shared_.values) + TokenLayout::Step(value, 8 * octet, chunk));
#pragma unroll
        for (int band = 0; band < kBands; ++band) {
          Mma(sums_[band][chunk], weights[band], values[0], values[1]);
          Mma(sums_[band][chunk + 1], weights[band], values[2], values[3]);
        }
      }
    }
  }

  // The lane's first pair of columns in the result of query `at`.
  __device__ float2* Out(Index at) const {
    return reinterpret_cast<float2*>(p_.out + at * ValueDim()) + Lane() % 4;
  }

  __device__ __forceinline__ void Resume() {
#pragma unroll
    for (int i = 0; i < 2 * kBands; ++i) {
      const int row = Row(i / 2, i % 2);
      if (row >= p_.rows) continue;
      const Index at = Index{row} * p_.heads + Head();
      const float2 state = p_.states[at];
      ceilings_[i] = state.x;
      sums_[i / 2][kChunks][i % 2 * 2] = state.y;
#pragma unroll
      for (int chunk = 0; chunk < kChunks; ++chunk) {
        if (chunk * kChunkColumns >= ValueDim()) break;
        const float2 pair = Out(at)[4 * chunk];
        sums_[i / 2][chunk][i % 2 * 2] = pair.x;
        sums_[i / 2][chunk][i % 2 * 2 + 1] = pair.y;
      }
    }
  }

  __device__ __forceinline__ void Store() const {
#pragma unroll
    for (int i = 0; i < 2 * kBands; ++i) {
      const int row = Row(i / 2, i % 2);
      if (row >= p_.rows) continue;
      const Index at = Index{row} * p_.heads + Head();
      const float total = sums_[i / 2][kChunks][i % 2 * 2];
      const bool finished = p_.first_position + row < p_.tokens;
      if (!finished && Lane() % 4 == 0) p_.states[at] = {ceilings_[i], total};
      const float scale = finished ? __fdividef(1, total) : 1;
#pragma unroll
      for (int chunk = 0; chunk < kChunks; ++chunk) {
        if (chunk * kChunkColumns >= ValueDim()) break;
        const float* pair = sums_[i / 2][chunk] + i % 2 * 2;
        Out(at)[4 * chunk] = {pair[0] * scale, pair[1] * scale};
      }
    }
  }

  const PrefillParams& p_;
  Shared& shared_;
  float ceilings_[2 * kBands] = {kLowestCeiling, kLowestCeiling, kLowestCeiling, kLowestCeiling};
  // The last chunk is of values that are all 1, so it holds the sum of the weights.
  float sums_[kBands][kChunks + 1][4] = {};
};

// The grid is [heads, blocks of rows].
template <int kWidth>
__global__ void __launch_bounds__(kThreads, 2) MlaPrefillKernel(const PrefillParams p) {
  extern __shared__ __align__(kPanelRowBytes) std::uint8_t prefill_memory[];
  Prefiller<kWidth>(p, *reinterpret_cast<PrefillShared<kWidth>*>(prefill_memory)).Run();
}

bool IsFull(const MlaSpec& spec) {
  return spec.latent_dim == kFullLatent && spec.nope_dim == kFullWidth && spec.rope_dim == kRope &&
         spec.value_dim == kFullWidth;
}

}  // namespace

bool MlaPrefillCovers(const MlaSpec& spec) {
  const auto small = [](Index width) { return width <= kSmallWidth && width % kChunkColumns == 0; };
  return spec.latent_dim % kChunkColumns == 0 &&
         (IsFull(spec) || (small(spec.nope_dim) && small(spec.rope_dim) && small(spec.value_dim)));
}

void LaunchMlaPrefill(Stream& stream, const MlaAttendArgs& args, const MlaSlab& slab,
                      float2* states) {
  const MlaSpec& spec = args.spec;
  const bool full = IsFull(spec);
  const int shared_bytes =
      full ? sizeof(PrefillShared<kFullWidth>) : sizeof(PrefillShared<kSmallWidth>);
  stream.Launch(full ? MlaPrefillKernel<kFullWidth> : MlaPrefillKernel<kSmallWidth>,
                {dim3(spec.heads, CeilDiv(args.batch.rows, kBlockRows)), kThreads, shared_bytes},
                PrefillParams{.scale = args.scale * kLog2E,
                              .rows = static_cast<int>(args.batch.rows),
                              .heads = static_cast<int>(spec.heads),
                              .latent_dim = static_cast<int>(spec.latent_dim),
                              .nope_dim = static_cast<int>(spec.nope_dim),
                              .rope_dim = static_cast<int>(spec.rope_dim),
                              .value_dim = static_cast<int>(spec.value_dim),
                              .tokens = static_cast<int>(slab.tokens),
                              .padded_tokens = static_cast<int>(RoundUp(slab.tokens, kTokens)),
                              .first_position = static_cast<int>(slab.first_position),
                              .resumes = slab.resumes,
                              .queries = args.queries,
                              .cache_rows = slab.cache_rows,
                              .keys = slab.keys,
                              .values = slab.values,
                              .states = states,
                              .out = args.out});
}

}  // namespace kimi::cuda
