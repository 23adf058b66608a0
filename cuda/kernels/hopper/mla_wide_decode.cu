// MLA decode for 64 queries a block, on wgmma:
//           mixed[h] = sum_t softmax_t(scale * q[h] . kv[t]) * kv[t][0:512].
// Layout:   as for mla_decode.cu, whose schedule and partial results it shares.
// Work:     four warpgroups form a pipeline, which runs on from one segment to the next. The first
//           fills a ring of tiles (mla_tile_ring.cuh). The second scores them and makes the
//           weights; it holds two thirds of the queries in registers, which leaves shared memory to
//           the ring. The other two each hold half of the sums. docs/kernels/decode.md has the
//           budget.
// Numerics: those of mla_tiles.cuh. Rows of a page past the sequence's end are not read.
// Limits:   latent 512 and rope 64, whole pages, a positive scale, and sm_90a. Any head count.
//           Reference: the host's attention in tests/gpu, which rounds in the same places.
#include "cuda/kernels/hopper/mla_wide_decode.h"

#include "cuda/kernels/hopper/mla_tile_ring.cuh"
#include "cuda/kernels/hopper/softmax.cuh"
#include "cuda/tuning.h"

namespace kimi::cuda::hopper {
namespace {

constexpr int kQueries = 64;
constexpr int kSummers = 2;  // Warpgroups.
constexpr int kThreads = (2 + kSummers) * kWarpgroup;
constexpr int kWarps = kWarpgroup / kWarp;

constexpr int kLoaderRegisters = 48;
constexpr int kScorerRegisters = 144;
constexpr int kSummerRegisters = 160;
static_assert((kLoaderRegisters + kScorerRegisters + kSummers * kSummerRegisters) * kWarpgroup <=
              65536);

constexpr int kTokens = CacheTile::kTokens;
constexpr int kTokenSteps = kTokens / 16;
constexpr int kPanelSteps = kPanelColumns / 16;
constexpr int kHeldPanels = 6;  // Of the queries. The others are in shared memory.
constexpr int kQueryPanelBytes = kQueries * kPanelRowBytes;
constexpr int kWeightStages = kPanelColumns / kTokens;
constexpr int kScorerBarrier = TileRing<true>::kNamedBarrier + 1;

struct Params {
  CUtensorMap cache;
  DecodeParams decode;
  HeadMatrices value_up;
};

template <bool kFp8>
struct Shared {
  __device__ std::uint32_t Tile(RingPlace place) const {
    return SharedAddress(ring.tiles) + place.stage * CacheTile::kBytes;
  }

  std::uint8_t queries[CacheTile::kPanels - kHeldPanels][kQueryPanelBytes];
  std::uint8_t weights[kQueryPanelBytes];  // A query's row has those of each stage in turn.
  TileRing<kFp8> ring;
  // What a quad's sums are multiplied by before the tile is added to them.
  float2 shrinks[kWeightStages][kWarpgroup / 4];
  RingBarriers<kWeightStages> weighed;
  TileSchedule schedule;
};

__device__ unsigned Member() { return threadIdx.x % kWarpgroup; }
__device__ unsigned Lane() { return threadIdx.x % kWarp; }

// A group's queries are numbered by row and head. This is one of the two that the thread has sums
// and scores of.
__device__ int OwnQuery(int half) {
  return blockIdx.x * kQueries + Member() / kWarp * 16 + Lane() / 4 + 8 * half;
}

template <bool kFp8>
class Scorer {
 public:
  __device__ Scorer(const DecodeParams& params, Shared<kFp8>& shared)
      : p_(params), shared_(shared) {}

  __device__ __forceinline__ void Run(const Segment& segment) {
    const int count = segment.rows * p_.heads;
    LoadQueries(Index{segment.row} * p_.heads, count);
    const int limits[] = {segment.position + OwnQuery(0) / p_.heads,
                          segment.position + OwnQuery(1) / p_.heads};
    const int first_masked = Uniform((segment.position + 1) / kTokens);
    const int end = Uniform(segment.end_tile);
    Softmax softmax;
#pragma unroll 1
    for (int tile = Uniform(segment.first_tile); tile < end; ++tile) {
      float scores[kTokens / 2];
      Score(scores);
      if (tile >= first_masked) {
        const int lacking = CacheTile::Lacking(tile, segment.length());
        MaskBefore(scores, lacking);
        MaskAfter(scores, 0, limits[0] - tile * kTokens + lacking);
        MaskAfter(scores, 1, limits[1] - tile * kTokens + lacking);
      }
      Weigh(softmax, scores);
    }

#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float2 state = {softmax.ceilings[half], QuadSum(softmax.totals[half])};
      if (OwnQuery(half) >= count || Lane() % 4 != 0) continue;
      p_.partials.states[segment.FirstResult(p_.partials) + OwnQuery(half)] = state;
    }
    segment.Announce(p_, Member());
  }

 private:
  static constexpr int kLoads = 16 * kPanelChunks / kWarp;  // For a warp's rows of a panel.

  // A warp loads its 16 queries in whole lines, all at once. Those for registers pass through the
  // last panel, where ldmatrix turns them into operands. Places past the last query repeat it.
  __device__ __forceinline__ void LoadQueries(Index first, int count) {
    constexpr int kLatentPanels = CacheTile::kPanels - 1;
    const unsigned warp_row = Member() / kWarp * 16;
    const unsigned column = Lane() % kPanelChunks * kChunkColumns;
    const auto row = [&](int i) { return warp_row + 4 * i + Lane() / kPanelChunks; };
    const auto place = [&](int i) { return Swizzled(row(i) * kPanelRowBytes + 2 * column); };
    std::uint8_t* last = shared_.queries[kLatentPanels - kHeldPanels];
    SyncAt(kScorerBarrier, kWarpgroup);

    uint4 held[kHeldPanels][kLoads];
    uint4 rotated[kLoads];
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      const Index query = first + min(blockIdx.x * kQueries + row(i), count - 1);
      const std::uint16_t* absorbed = p_.absorbed + query * CacheTile::kLatent + column;
#pragma unroll
      for (int panel = 0; panel < kLatentPanels; ++panel) {
        const std::uint16_t* source = absorbed + panel * kPanelColumns;
        if (panel < kHeldPanels) {
          held[panel][i] = __ldcg(reinterpret_cast<const uint4*>(source));
        } else {
          CopyAsync<kChunkBytes>(SharedAddress(shared_.queries[panel - kHeldPanels]) + place(i),
                                 source);
        }
      }
      const auto* floats = reinterpret_cast<const float4*>(
          p_.queries + query * (p_.nope_dim + CacheTile::kRope) + p_.nope_dim + column);
      const uint2 low = PackBf16(floats[0]);
      const uint2 high = PackBf16(floats[1]);
      rotated[i] = {low.x, low.y, high.x, high.y};
    }
    CommitCopies();

    const auto put = [&](const uint4(&chunks)[kLoads]) {
#pragma unroll
      for (int i = 0; i < kLoads; ++i) *reinterpret_cast<uint4*>(last + place(i)) = chunks[i];
    };
    const unsigned operand = (warp_row + Lane() % 16) * kPanelRowBytes + Lane() / 16 * kChunkBytes;
#pragma unroll
    for (int panel = 0; panel < kHeldPanels; ++panel) {
      put(held[panel]);
      __syncwarp();
#pragma unroll
      for (int step = 0; step < kPanelSteps; ++step) {
        LoadMatrices(queries_[panel][step], SharedAddress(last) + Swizzled(operand + 32 * step));
        Pin(queries_[panel][step]);
      }
      __syncwarp();
    }
    put(rotated);
    WaitForCopies<0>();
    FenceAsyncProxy();
    SyncAt(kScorerBarrier, kWarpgroup);
  }

  __device__ __forceinline__ void Score(float (&scores)[kTokens / 2]) {
    const Operand queries = Operand::At(SharedAddress(shared_.queries));
    const Operand tile = Operand::At(shared_.Tile(tile_));
    shared_.ring.barriers.full[tile_.stage].Wait(tile_.parity);
    FenceProducts();
#pragma unroll
    for (int i = 0; i < CacheTile::kPanels * kPanelSteps; ++i) {
      const int panel = i / kPanelSteps;
      const int step = i % kPanelSteps;
      const Operand keys = tile.After(panel * CacheTile::kPanelBytes + 32 * step);
      if (panel < kHeldPanels) {
        Wgmma<kTokens>::Run(scores, queries_[panel][step], keys, i > 0);
      } else {
        const int at = (panel - kHeldPanels) * kQueryPanelBytes + 32 * step;
        Wgmma<kTokens>::Run(scores, queries.After(at), keys, true);
      }
    }
    CommitProducts();
    tile_.Advance(TileRing<kFp8>::kStages);
    WaitForProducts<0>();
    Pin(scores);
  }

  __device__ __forceinline__ static void MaskBefore(float (&scores)[kTokens / 2], int first) {
    const int behind = first - static_cast<int>(Lane() % 4 * 2);
#pragma unroll
    for (int i = 0; i < kTokens / 2; ++i) {
      if (i / 4 * 8 + i % 2 < behind) scores[i] = -INFINITY;
    }
  }

  __device__ __forceinline__ void Weigh(Softmax& softmax, const float (&scores)[kTokens / 2]) {
    float shrinks[4] = {1, 1, 1, 1};
    std::uint32_t steps[kTokenSteps][4];
    softmax.Raise(scores, p_.scale);
    softmax.Shrink(shrinks);
    softmax.Weigh(scores, p_.scale, steps);

    const unsigned first = Swizzled((Member() / kWarp * 16 + Lane() / 4) * kPanelRowBytes +
                                    2 * (weights_.stage * kTokens + Lane() % 4 * 2));
    shared_.weighed.empty[weights_.stage].Wait(weights_.parity ^ 1);
#pragma unroll
    for (int i = 0; i < 4 * kTokenSteps; ++i) {
      const unsigned at = (first ^ i / 2 * kChunkBytes) + i % 2 * 8 * kPanelRowBytes;
      *reinterpret_cast<std::uint32_t*>(shared_.weights + at) = steps[i / 4][i % 4];
    }
    if (Lane() % 4 == 0) shared_.shrinks[weights_.stage][Member() / 4] = {shrinks[0], shrinks[2]};
    FenceAsyncProxy();
    shared_.weighed.full[weights_.stage].ArriveAsWarp();
    weights_.Advance(kWeightStages);
  }

  const DecodeParams& p_;
  Shared<kFp8>& shared_;
  RingPlace tile_;
  RingPlace weights_;
  std::uint32_t queries_[kHeldPanels][kPanelSteps][4];
};

template <bool kFp8>
class Summer {
 public:
  __device__ Summer(const DecodeParams& params, Shared<kFp8>& shared, int number)
      : p_(params), shared_(shared), first_column_(number * kColumns) {}

  __device__ __forceinline__ void Run(const Segment& segment) {
    float sums[kColumns / 2] = {};
#pragma unroll 1
    for (int left = Uniform(segment.end_tile - segment.first_tile); left > 0; --left) Add(sums);

#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (OwnQuery(half) >= segment.rows * p_.heads) continue;
      const Index result = segment.FirstResult(p_.partials) + OwnQuery(half);
      float4* quads =
          p_.partials.sums + result * (CacheTile::kLatent / 4) + (first_column_ / 4 + Lane() % 4);
#pragma unroll
      for (int i = 0; i < kColumns / 16; ++i) {
        const float* low = sums + 8 * i + 2 * half;
        quads[4 * i] = {low[0], low[1], low[4], low[5]};
      }
    }
  }

 private:
  static constexpr int kColumns = CacheTile::kLatent / kSummers;
  static constexpr int kWidth = 128;  // Of a product, which must fit the registers of the launch.

  __device__ __forceinline__ void Add(float (&sums)[kColumns / 2]) {
    shared_.ring.barriers.full[tile_.stage].Wait(tile_.parity);
    shared_.weighed.full[weights_.stage].Wait(weights_.parity);
    const float2 shrinks = shared_.shrinks[weights_.stage][Member() / 4];
    if (__any_sync(kAllLanes, shrinks.x != 1 || shrinks.y != 1)) {
#pragma unroll
      for (int i = 0; i < kColumns / 2; ++i) sums[i] *= i / 2 % 2 == 0 ? shrinks.x : shrinks.y;
    }

    const Operand weights =
        Operand::At(SharedAddress(shared_.weights) + 2 * kTokens * weights_.stage);
    const Operand values =
        Operand::At(shared_.Tile(tile_) + first_column_ / kPanelColumns * CacheTile::kPanelBytes,
                    CacheTile::kPanelBytes);
    Pin(sums);
    FenceProducts();
#pragma unroll
    for (int step = 0; step < kTokenSteps; ++step) {
#pragma unroll
      for (int column = 0; column < kColumns; column += kWidth) {
        const int at = column / kPanelColumns * CacheTile::kPanelBytes + 16 * step * kPanelRowBytes;
        Wgmma<kWidth>::template Run<true>(sums + column / 2, weights.After(32 * step),
                                          values.After(at), true);
      }
    }
    CommitProducts();
    WaitForProducts<0>();
    Pin(sums);
    shared_.weighed.empty[weights_.stage].ArriveAsWarp();
    weights_.Advance(kWeightStages);
    // The scorer was done with the tile before it gave its weights.
    shared_.ring.barriers.empty[tile_.stage].ArriveAsWarp();
    tile_.Advance(TileRing<kFp8>::kStages);
  }

  const DecodeParams& p_;
  Shared<kFp8>& shared_;
  const int first_column_;
  RingPlace tile_;
  RingPlace weights_;
};

// A block leaves no room for the next kernel to start beside it and fetch its weights. So one warp
// asks for a share of them, which arrives while the block's last tiles are summed and stored.
__device__ void PrefetchValues(const HeadMatrices& value_up, int heads) {
  constexpr int kLineBytes = 128;
  const Index row_bytes = value_up.stored.row_bytes;
  const int blocks = gridDim.x * gridDim.y;
  const int block = blockIdx.y * gridDim.x + blockIdx.x;
  const int sharers = max(blocks / heads, 1);  // Of a head.
#pragma unroll 1
  for (int head = block / sharers; head < heads; head += blocks) {
    const std::uint8_t* matrix =
        value_up.stored.data + (value_up.first_row + head * value_up.head_stride) * row_bytes;
#pragma unroll 1
    for (Index at = (block % sharers * kWarp + Lane()) * kLineBytes;
         at < value_up.head_rows * row_bytes; at += sharers * kWarp * kLineBytes) {
      PrefetchToL2(matrix + at);
    }
  }
}

template <typename Role>
__device__ __forceinline__ void RunSegments(Role role, const TileSchedule& schedule) {
  WaitForPrevious();
  const int segments = Uniform(schedule.size());
#pragma unroll 1
  for (int i = 0; i < segments; ++i) role.Run(schedule[i]);
}

// The grid is [blocks of a group's queries, parts]. Those of one part read the same tiles at about
// the same time, so all but one find them in L2.
template <bool kFp8>
__global__ void __launch_bounds__(kThreads, 1)
    MlaWideDecodeKernel(const __grid_constant__ Params params) {
  static_assert(sizeof(Shared<kFp8>) <= kHopperSharedBytes);
  extern __shared__ __align__(kSwizzleAlignment) std::uint8_t wide_decode_memory[];
  auto& shared = *reinterpret_cast<Shared<kFp8>*>(wide_decode_memory);
  const DecodeParams& p = params.decode;
  if (threadIdx.x == kThreads - 1) {
    Prefetch(params.cache);
    shared.ring.Init(kSummers * kWarps);
    shared.weighed.Init(kWarps, kSummers * kWarps);
    FenceAsyncProxy();
  }
  shared.schedule.Make(p);

  const int role = WarpgroupIndex();
  if (role == 0) {
    ReleaseRegisters<kLoaderRegisters>();
    shared.ring.Fill(p, params.cache, shared.schedule);
    if (Member() < kWarp) PrefetchValues(params.value_up, p.heads);
  } else if (role == 1) {
    ClaimRegisters<kScorerRegisters>();
    RunSegments(Scorer<kFp8>(p, shared), shared.schedule);
  } else {
    ClaimRegisters<kSummerRegisters>();
    RunSegments(Summer<kFp8>(p, shared, role - 2), shared.schedule);
  }
}

MlaPlan PlanFor(const Gpu& gpu, const MlaSpec& spec, Index rows) {
  return {spec.heads, rows, gpu.multiprocessors, kQueries, CacheTile::kLatent};
}

bool HasWidths(const MlaSpec& spec) {
  return spec.latent_dim == CacheTile::kLatent && spec.rope_dim == CacheTile::kRope;
}

}  // namespace

bool MlaWideDecodeCovers(const MlaAttendArgs& args) {
  return HasWidths(args.spec) && args.batch.page_bits == kPageBits && args.scale > 0;
}

Index MlaWideDecodeScratchBytes(const Gpu& gpu, const MlaSpec& spec, Index max_rows) {
  return HasWidths(spec) ? PlanFor(gpu, spec, max_rows).scratch_bytes() : 0;
}

MlaPartials LaunchMlaWideDecode(Stream& stream, const MlaDecodeArgs& args) {
  const MlaAttendArgs& attend = args.attend;
  const MlaPlan plan = PlanFor(stream.gpu(), attend.spec, attend.batch.rows);
  const DecodeTuning& tuning = stream.tuning().decode;
  const Params params{
      MapTiles(stream, attend.cache),
      plan.Params(args, kTokens, tuning.least_split_tokens, tuning.hopper_start_tokens),
      attend.value_up};
  const bool fp8 = attend.cache.type == CacheType::kFp8;
  const int shared_bytes = fp8 ? sizeof(Shared<true>) : sizeof(Shared<false>);
  stream.Launch(fp8 ? MlaWideDecodeKernel<true> : MlaWideDecodeKernel<false>,
                {plan.grid(), kThreads, shared_bytes, kHopperSharedBytes}, params);
  return params.decode.partials;
}

}  // namespace kimi::cuda::hopper
