// Brings a block's share of the cache into shared memory, as a ring of bf16 tiles that wgmma reads.
//
// A tile is half a page: nine swizzled panels of 32 tokens. A sequence's last tile is copied from
// above its first row, as many rows as it lacks. TMA gives zeros for those, so its tokens come last
// in the tile, and the stale rest of the page is never read.
//
// FP8 rows land as they are in a second ring, from which the warpgroup widens them. A lane takes a
// token, and a warp a group of codes. Rows are an odd number of chunks apart, and meet no bank
// twice.
#pragma once

#include "cuda/kernels/cache_rows.cuh"
#include "cuda/kernels/hopper/tma.cuh"
#include "cuda/kernels/hopper/wgmma.cuh"
#include "cuda/kernels/mla_schedule.cuh"
#include "cuda/kernels/mla_tiles.cuh"
#include "cuda/tensor_map.h"

namespace kimi::cuda::hopper {

struct CacheTile {
  static constexpr int kTokens = 32;
  static constexpr int kLatent = 512;
  static constexpr int kRope = kPanelColumns;
  static constexpr int kPanels = (kLatent + kRope) / kPanelColumns;
  static constexpr int kPanelBytes = kTokens * kPanelRowBytes;
  static constexpr int kBytes = kPanels * kPanelBytes;
  static constexpr int kOfPage = kPageTokens / kTokens;

  static constexpr int kScalesAt = Fp8Row{kLatent, kRope}.scales_at();
  static constexpr int kRopeAt = Fp8Row{kLatent, kRope}.kept_at();
  static constexpr int kCodedRowBytes = Fp8Row{kLatent, kRope}.bytes();

  // How many rows of zeros a tile starts with.
  __device__ static int Lacking(int tile, int length) {
    return max((tile + 1) * kTokens - length, 0);
  }
};

using TileSchedule = Schedule<CacheTile::kTokens>;

// The cache as [tiles, tokens, values], with a box of one panel or one FP8 tile. Its size is not
// known, so the map has as many rows as a 32-bit slot can name.
inline CUtensorMap MapTiles(Stream& stream, const CacheLayer& cache) {
  const bool fp8 = cache.type == CacheType::kFp8;
  const Index bytes = cache.row_bytes();
  const TensorAxis axes[] = {
      {fp8 ? bytes / 4 : cache.width, fp8 ? CacheTile::kCodedRowBytes / 4 : kPanelColumns},
      {CacheTile::kTokens, CacheTile::kTokens, bytes},
      {(Index{1} << 32) / CacheTile::kTokens, 1, CacheTile::kTokens * bytes}};
  return MapTensor(stream, cache.data,
                   fp8 ? CU_TENSOR_MAP_DATA_TYPE_UINT32 : CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, axes,
                   fp8 ? CU_TENSOR_MAP_SWIZZLE_NONE : CU_TENSOR_MAP_SWIZZLE_128B);
}

// A warp's walk over the tiles of all of a block's segments.
class TileWalk {
 public:
  __device__ TileWalk(const DecodeParams& p, const TileSchedule& schedule)
      : p_(p), schedule_(schedule), fresh_(p) {
    Enter();
  }

  __device__ bool done() const { return index_ == schedule_.size(); }

  // Starts copying the next tile, which is kBoxes boxes of kBoxBytes, and moves on.
  template <int kBoxes, int kBoxBytes>
  __device__ __forceinline__ void Copy(std::uint32_t shared, const CUtensorMap& map,
                                       Barrier& barrier) {
    const Segment& segment = schedule_[index_];
    if (fresh_.Has(tile_)) WaitForPrevious();
    const int page = __shfl_sync(kAllLanes, pages_, tile_ / CacheTile::kOfPage % kWarp);
    const int place = page * CacheTile::kOfPage + tile_ % CacheTile::kOfPage;
    const int row = -CacheTile::Lacking(tile_, segment.length());
    // What no other block reads should not push partial results out of L2.
    const Keep keep = segment.alone && gridDim.x == 1 ? Keep::kLeast : Keep::kNormally;
    if (IsElected()) {
      barrier.ArriveExpecting(kBoxes * kBoxBytes);
#pragma unroll
      for (int box = 0; box < kBoxes; ++box) {
        LoadBox(shared + box * kBoxBytes, map, box * kPanelColumns, row, place, barrier, keep);
      }
    }
    if (++tile_ == segment.end_tile) {
      ++index_;
      Enter();
    } else if (tile_ % (kWarp * CacheTile::kOfPage) == 0) {
      LookUp();
    }
  }

 private:
  __device__ void Enter() {
    if (done()) return;
    tile_ = schedule_[index_].first_tile;
    LookUp();
  }

  // Each lane holds one of the 32 pages around the tile, if the segment reaches it.
  __device__ void LookUp() {
    const Segment& segment = schedule_[index_];
    const unsigned page = tile_ / (kWarp * CacheTile::kOfPage) * kWarp + threadIdx.x % kWarp;
    if (page * CacheTile::kOfPage < segment.end_tile) {
      pages_ = __ldcg(p_.batch.pages + segment.table_start + page);
    }
  }

  const DecodeParams& p_;
  const TileSchedule& schedule_;
  const FreshTiles<CacheTile::kTokens> fresh_;
  int index_ = 0;
  unsigned tile_ = 0;
  int pages_ = 0;
};

// The barriers of a ring. Each of its readers' warps releases every tile.
template <int kStages>
struct RingBarriers {
  __device__ void Init(int writers, int readers) {
    for (Barrier& barrier : full) barrier.Init(writers);
    for (Barrier& barrier : empty) barrier.Init(readers);
  }

  Barrier full[kStages];
  Barrier empty[kStages];
};

// Lives in shared memory, at a multiple of kSwizzleAlignment. All of one warpgroup calls Fill().
template <bool kFp8>
struct TileRing;

template <>
struct TileRing<false> {
  static constexpr int kStages = 5;

  __device__ void Init(int readers) { barriers.Init(1, readers); }

  __device__ __forceinline__ void Fill(const DecodeParams& p, const CUtensorMap& map,
                                       const TileSchedule& schedule) {
    if (threadIdx.x % kWarpgroup >= kWarp) return;
    TileWalk walk(p, schedule);
    for (RingPlace place; !walk.done(); place.Advance(kStages)) {
      barriers.empty[place.stage].Wait(place.parity ^ 1);
      walk.Copy<CacheTile::kPanels, CacheTile::kPanelBytes>(
          SharedAddress(tiles) + place.stage * CacheTile::kBytes, map, barriers.full[place.stage]);
    }
  }

  std::uint8_t tiles[kStages * CacheTile::kBytes];
  RingBarriers<kStages> barriers;
};

template <>
struct TileRing<true> {
  static constexpr int kStages = 3;  // One each to widen, to score and to sum.
  static constexpr int kCodedStages = 4;
  static constexpr int kCodedBytes = CacheTile::kTokens * CacheTile::kCodedRowBytes;
  static constexpr int kNamedBarrier = 1;

  __device__ void Init(int readers) {
    barriers.Init(1, readers);
    for (Barrier& barrier : landed) barrier.Init(1);
  }

  __device__ __forceinline__ void Fill(const DecodeParams& p, const CUtensorMap& map,
                                       const TileSchedule& schedule) {
    const int warp = Uniform(threadIdx.x % kWarpgroup / kWarp);
    TileWalk walk(p, schedule);
    const auto copy = [&](int stage) {
      if (warp != 0 || walk.done()) return;
      walk.Copy<1, kCodedBytes>(SharedAddress(coded[stage]), map, landed[stage]);
    };
#pragma unroll 1
    for (int stage = 0; stage < kCodedStages; ++stage) copy(stage);

    int left = 0;
#pragma unroll 1
    for (int i = 0; i < schedule.size(); ++i) left += schedule[i].end_tile - schedule[i].first_tile;
    left = Uniform(left);
    for (RingPlace from, to; left > 0; --left, from.Advance(kCodedStages), to.Advance(kStages)) {
      landed[from.stage].Wait(from.parity);
      barriers.empty[to.stage].Wait(to.parity ^ 1);
      Widen(from.stage, to.stage, warp);
      FenceAsyncProxy();
      SyncAt(kNamedBarrier, kWarpgroup);
      if (threadIdx.x % kWarpgroup == 0) barriers.full[to.stage].Arrive();
      copy(from.stage);
    }
  }

  __device__ __forceinline__ void Widen(int from, int to, int group) {
    static_assert(CacheTile::kTokens == kWarp && CacheTile::kLatent == 4 * Fp8Row::kGroup);
    const unsigned token = threadIdx.x % kWarp;
    const std::uint8_t* row = coded[from] + token * CacheTile::kCodedRowBytes;
    const auto read = [&](unsigned at) { return *reinterpret_cast<const uint4*>(row + at); };
    const unsigned first = to * CacheTile::kBytes + 2 * group * CacheTile::kPanelBytes +
                           Swizzled(token * kPanelRowBytes);
    // Panels count from the first of the group's two.
    const auto write = [&](unsigned panel, unsigned chunk, uint4 values) {
      const unsigned at = (first ^ chunk * kChunkBytes) + panel * CacheTile::kPanelBytes;
      *reinterpret_cast<uint4*>(tiles + at) = values;
    };
    const float scale = reinterpret_cast<const float*>(row + CacheTile::kScalesAt)[group];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      uint4 codes[kPanelChunks / 2];
#pragma unroll
      for (int i = 0; i < kPanelChunks / 2; ++i) {
        codes[i] = read((2 * group + half) * kPanelColumns + i * kChunkBytes);
      }
      const uint4 rope = read(CacheTile::kRopeAt + (2 * group + half) * kChunkBytes);
      write(CacheTile::kPanels - 1 - 2 * group, 2 * group + half, rope);
#pragma unroll
      for (int i = 0; i < kPanelChunks / 2; ++i) {
        write(half, 2 * i, WidenCodes({codes[i].x, codes[i].y}, scale));
        write(half, 2 * i + 1, WidenCodes({codes[i].z, codes[i].w}, scale));
      }
    }
  }

  std::uint8_t tiles[kStages * CacheTile::kBytes];
  std::uint8_t coded[kCodedStages][kCodedBytes];
  RingBarriers<kStages> barriers;
  Barrier landed[kCodedStages];
};

}  // namespace kimi::cuda::hopper
