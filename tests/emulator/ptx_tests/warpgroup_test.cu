// A warp-specialised product on the primitives of the Hopper tier, and each mistake that such a
// kernel invites.

#include <cuda_bf16.h>

#include "cuda/kernels/hopper/tma.cuh"
#include "cuda/kernels/hopper/wgmma.cuh"
#include "hopper_test.h"

namespace kimi::ptx {
namespace {

using namespace kimi::cuda;
using namespace kimi::cuda::hopper;

// How A reaches the tensor cores. B always comes by TMA.
enum class Feed { kTma, kRegisters, kStores, kCopies, kCopiesToBarrier };

enum class Flaw {
  kNone,
  kLaxWait,
  kSkippedWait,
  kMissingArrive,
  kNoProxyFence,
  kProxyFenceByOneLane,
  kArriveForOtherLanes,
  kSumsReadEarly,
  kRegistersReloadedEarly,
  kNoFirstFence,
  kNoLaterFence,
  kTooFewBytes,
  kTooManyBytes,
  kInitNotVisible,
  kProducerDoesNotWait,
  kIdleWarpWaits,
  kExitDuringTma,
  kExitDuringProduct,
};

constexpr int kRows = 128;
constexpr int kCols = 32;
constexpr int kStep = kSwizzleBytes / 2;
constexpr int kTiles = 6;
constexpr int kDepth = kTiles * kStep;
constexpr int kStages = 2;
constexpr int kBytesOfA = kRows * kSwizzleBytes;
constexpr int kBytesOfB = kCols * kSwizzleBytes;

struct Params {
  CUtensorMap a_map;
  CUtensorMap b_map;
  const __nv_bfloat16* a;
  float* out;
  Feed feed;
  Flaw flaw;

  __device__ bool by_tma() const { return feed <= Feed::kRegisters; }
};

struct Stages {
  alignas(kSwizzleAlignment) char a[kStages][kBytesOfA];
  char b[kStages][kBytesOfB];
  Barrier full[kStages];
  Barrier empty[kStages];
};

// A thread brings one row.
__device__ void FeedRow(const Params& p, char* stage, int tile, Barrier& full) {
#pragma unroll 1
  for (int piece = 0; piece < kSwizzleBytes; piece += 16) {
    char* to = stage + Swizzled(threadIdx.x * kSwizzleBytes + piece);
    const __nv_bfloat16* from = p.a + threadIdx.x * kDepth + tile * kStep + piece / 2;
    if (p.feed == Feed::kStores) {
      *reinterpret_cast<uint4*>(to) = *reinterpret_cast<const uint4*>(from);
    } else {
      CopyAsync<16>(SharedAddress(to), from);
    }
  }
  if (p.feed == Feed::kCopiesToBarrier) return full.ArriveAfterCopies();
  CommitCopies();
  WaitForCopies<0>();
  const bool first = threadIdx.x % kWarp == 0;
  if (p.flaw == Flaw::kProxyFenceByOneLane ? first : p.flaw != Flaw::kNoProxyFence) {
    FenceAsyncProxy();
  }
  if (p.flaw != Flaw::kArriveForOtherLanes) __syncwarp();
  if (first) full.Arrive();
}

__device__ void Produce(const Params& p, Stages& stages) {
  const int warps = !p.by_tma() ? 4 : p.flaw == Flaw::kIdleWarpWaits ? 2 : 1;
  if (threadIdx.x >= warps * kWarp) return;
  const int error = p.flaw == Flaw::kTooManyBytes  ? 16
                    : p.flaw == Flaw::kTooFewBytes ? -kBytesOfA
                                                   : 0;
  RingPlace place;
  for (int tile = 0; tile < kTiles + (p.flaw == Flaw::kExitDuringTma); ++tile) {
    Barrier& full = stages.full[place.stage];
    if (p.flaw != Flaw::kProducerDoesNotWait) stages.empty[place.stage].Wait(place.parity ^ 1);
    if (threadIdx.x < kWarp && IsElected()) {
      full.ArriveExpecting(kBytesOfB + (p.by_tma() ? kBytesOfA : 0) + error);
      LoadBox(SharedAddress(stages.b[place.stage]), p.b_map, 0, tile, 0, full, Keep::kLeast);
      if (p.by_tma()) LoadBox(SharedAddress(stages.a[place.stage]), p.a_map, tile * kStep, 0, full);
    }
    if (!p.by_tma()) FeedRow(p, stages.a[place.stage], tile, full);
    place.Advance(kStages);
  }
}

__device__ void Consume(const Params& p, Stages& stages) {
  const int lane = threadIdx.x % kWarp;
  const int first_row = (threadIdx.x - kWarpgroup) / kWarp * 16;
  float sums[kCols / 2] = {};
  RingPlace place;
#pragma unroll 1
  for (int tile = 0; tile < kTiles; ++tile, place.Advance(kStages)) {
    if (p.flaw != Flaw::kSkippedWait || tile != 3) stages.full[place.stage].Wait(place.parity);
    if (p.feed == Feed::kCopiesToBarrier && p.flaw != Flaw::kNoProxyFence) FenceAsyncProxy();
    const std::uint32_t a = SharedAddress(stages.a[place.stage]);
    const Operand b = Operand::At(SharedAddress(stages.b[place.stage]));
    if (p.flaw != Flaw::kNoFirstFence) FenceProducts();
#pragma unroll 1
    for (int k = 0; k < kSwizzleBytes; k += 32) {
      if (p.feed != Feed::kRegisters) {
        const Operand rows = Operand::At(a + first_row / 64 * 64 * kSwizzleBytes);
        Wgmma<kCols>::Run(sums, rows.After(k), b.After(k), tile + k > 0);
        continue;
      }
      if (p.flaw != Flaw::kRegistersReloadedEarly) WaitForProducts<0>();
      std::uint32_t registers[4];
      LoadMatrices(registers,
                   a + Swizzled((first_row + lane % 16) * kSwizzleBytes + k + lane / 16 * 16));
      if (p.flaw != Flaw::kNoLaterFence) FenceProducts();
      Wgmma<kCols>::Run(sums, registers, b.After(k), tile + k > 0);
      CommitProducts();
    }
    CommitProducts();
    p.flaw == Flaw::kLaxWait ? WaitForProducts<2>() : WaitForProducts<1>();
    const bool forgets = p.flaw == Flaw::kMissingArrive && tile == 2 && first_row == 80;
    if (tile > 0 && lane == 0 && !forgets) stages.empty[place.stage ^ 1].Arrive();
  }
  if (p.flaw == Flaw::kExitDuringProduct) return;
  if (p.flaw != Flaw::kSumsReadEarly) WaitForProducts<0>();
  Pin(sums);
  for (int i = 0; i < kCols / 2; ++i) {
    p.out[(first_row + lane / 4 + i / 2 % 2 * 8) * kCols + i / 4 * 8 + lane % 4 * 2 + i % 2] =
        sums[i];
  }
}

// out = a * transpose(b), by one producing warpgroup and two consuming ones.
__global__ void __launch_bounds__(3 * kWarpgroup, 1) Product(const __grid_constant__ Params p) {
  __shared__ Stages stages;
  if (threadIdx.x == 0) {
    Prefetch(p.a_map);
    for (int stage = 0; stage < kStages; ++stage) {
      stages.full[stage].Init(p.by_tma() ? 1 : p.feed == Feed::kCopiesToBarrier ? 129 : 5);
      stages.empty[stage].Init(8);
    }
    FenceAsyncProxy();
  }
  if (p.flaw != Flaw::kInitNotVisible) __syncthreads();
  if (WarpgroupIndex() == 0) {
    ReleaseRegisters<40>();
    Produce(p, stages);
  } else {
    ClaimRegisters<232>();
    Consume(p, stages);
  }
}

class Warpgroups : public HopperTest {
 protected:
  // Each launch has an order of warps of its own.
  static constexpr int kLaunches = 12;

  std::optional<Fault> Launch(Feed feed, Flaw flaw) {
    constexpr auto kType = CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
    constexpr auto kSwizzle = CU_TENSOR_MAP_SWIZZLE_128B;
    Product<<<1, 3 * kWarpgroup>>>(
        {Map(a_, kType, {{kDepth, kStep}, {kRows, kRows, 2 * kDepth}}, kSwizzle),
         Map(b_, kType, {{kStep, kStep}, {kTiles, 1, 2 * kStep}, {kCols, kCols, 2 * kDepth}},
             kSwizzle),
         a_, out_, feed, flaw});
    return Finish();
  }

  void ExpectAlways(Feed feed, Flaw flaw, const testing::Matcher<std::optional<Fault>>& caught) {
    for (int i = 0; i < kLaunches; ++i) ASSERT_THAT(Launch(feed, flaw), caught);
  }

  // Small integers, so that all sums are exact.
  static float Value(int row, int k) { return static_cast<float>((row * 7 + k * k) % 11 - 5); }

  static std::vector<__nv_bfloat16> Values(int first_row, int rows) {
    std::vector<__nv_bfloat16> values(rows * kDepth);
    for (int i = 0; i < rows * kDepth; ++i) values[i] = Value(first_row + i / kDepth, i % kDepth);
    return values;
  }

  DeviceArray<__nv_bfloat16> a_{Values(0, kRows)};
  DeviceArray<__nv_bfloat16> b_{Values(kRows, kCols)};
  DeviceArray<float> out_{kRows * kCols};
};

TEST_F(Warpgroups, WithoutAFlawGiveTheRightAnswer) {
  std::vector<float> expected(kRows * kCols);
  for (int i = 0; i < kRows * kCols; ++i) {
    for (int k = 0; k < kDepth; ++k)
      expected[i] += Value(i / kCols, k) * Value(kRows + i % kCols, k);
  }
  for (const Feed feed :
       {Feed::kTma, Feed::kRegisters, Feed::kStores, Feed::kCopies, Feed::kCopiesToBarrier}) {
    cudaMemset(out_, 0, sizeof(float) * kRows * kCols);
    ExpectAlways(feed, Flaw::kNone, Succeeds());
    EXPECT_EQ(out_.Read(), expected);
  }
}

TEST_F(Warpgroups, AreCounted) {
  emulator::FindControl()->StartCounting();
  ASSERT_THAT(Launch(Feed::kTma, Flaw::kNone), Succeeds());
  const Counters counters = emulator::FindControl()->StopCounting().at(0).counters;
  EXPECT_EQ(counters.mmas, kRows * kCols * kDepth / (16 * 8 * 16));
  EXPECT_EQ(counters.wgmmas, kRows / 64 * kDepth / 16);
  EXPECT_EQ(counters.loads.sectors * kSectorBytes, (kRows + kCols) * kDepth * 2);
  EXPECT_EQ(counters.allocations.at(0).loads.bytes, kRows * kDepth * 2);
  EXPECT_THAT(counters.sites, testing::Contains(testing::AllOf(
                                  testing::Field(&SiteCounters::instruction,
                                                 testing::StartsWith("cp.async.bulk.tensor.2d")),
                                  testing::Field(&SiteCounters::executions, kTiles))));
}

TEST_F(Warpgroups, LaxWait) {
  for (const Feed feed : {Feed::kTma, Feed::kStores, Feed::kCopies}) {
    ExpectAlways(feed, Flaw::kLaxWait, FailsWith(FaultKind::kAsyncInFlight, "(wgmma.mma_async"));
  }
}

TEST_F(Warpgroups, SkippedWait) {
  // Which it is depends on whether the copy has started.
  const auto caught = testing::AnyOf(FailsWith(FaultKind::kAsyncInFlight, "cp.async"),
                                     FailsWith(FaultKind::kMbarrier, "not ordered after"));
  for (const Feed feed : {Feed::kTma, Feed::kRegisters, Feed::kCopiesToBarrier}) {
    ExpectAlways(feed, Flaw::kSkippedWait, caught);
  }
}

TEST_F(Warpgroups, MissingArrive) {
  ExpectAlways(Feed::kTma, Flaw::kMissingArrive,
               FailsWith(FaultKind::kDeadlock, "stages, which lacks 1 of 8 arrivals"));
}

TEST_F(Warpgroups, NoProxyFence) {
  const auto after = [](const char* write) {
    return testing::AllOf(FailsWith(FaultKind::kMissingFence, "no fence.proxy.async"),
                          FailsWith(FaultKind::kMissingFence, write));
  };
  ExpectAlways(Feed::kStores, Flaw::kNoProxyFence, after("(st.shared"));
  ExpectAlways(Feed::kStores, Flaw::kProxyFenceByOneLane, after("(st.shared"));
  ExpectAlways(Feed::kCopies, Flaw::kNoProxyFence, after("(cp.async.cg"));
  ExpectAlways(Feed::kCopiesToBarrier, Flaw::kNoProxyFence, after("(cp.async.mbarrier"));
}

TEST_F(Warpgroups, OneLaneArrivesForOthers) {
  ExpectAlways(Feed::kStores, Flaw::kArriveForOtherLanes, FailsWith(FaultKind::kSharedRace));
}

TEST_F(Warpgroups, RegistersTouchedBeforeTheWait) {
  ExpectAlways(Feed::kTma, Flaw::kSumsReadEarly,
               FailsWith(FaultKind::kAsyncInFlight, "sums is read"));
  ExpectAlways(Feed::kRegisters, Flaw::kRegistersReloadedEarly,
               FailsWith(FaultKind::kAsyncInFlight, "A is written"));
}

TEST_F(Warpgroups, NoFenceBeforeAProduct) {
  ExpectAlways(Feed::kTma, Flaw::kNoFirstFence, FailsWith(FaultKind::kMissingFence, "first wgmma"));
  ExpectAlways(Feed::kRegisters, Flaw::kNoLaterFence,
               FailsWith(FaultKind::kMissingFence, "written by ldmatrix"));
}

TEST_F(Warpgroups, WrongByteCount) {
  ExpectAlways(Feed::kTma, Flaw::kTooFewBytes, FailsWith(FaultKind::kMbarrier, "too few"));
  ExpectAlways(Feed::kTma, Flaw::kTooManyBytes, FailsWith(FaultKind::kDeadlock, "and 16 bytes"));
}

TEST_F(Warpgroups, InitNotVisible) {
  // Which it is depends on whether the first warp has run.
  ExpectAlways(Feed::kTma, Flaw::kInitNotVisible,
               testing::AnyOf(FailsWith(FaultKind::kMbarrier, "before mbarrier.init"),
                              FailsWith(FaultKind::kSharedRace, "mbarrier.init")));
}

TEST_F(Warpgroups, ProducerLapsTheConsumers) {
  ExpectAlways(Feed::kTma, Flaw::kProducerDoesNotWait,
               FailsWith(FaultKind::kMbarrier, "lap ahead"));
}

TEST_F(Warpgroups, AWaiterThatNothingWaitsForIsLapped) {
  ExpectAlways(Feed::kTma, Flaw::kIdleWarpWaits, FailsWith(FaultKind::kMbarrier, "lap behind"));
}

TEST_F(Warpgroups, ExitWithWorkInFlight) {
  const auto in = [](const char* instruction) {
    return testing::AllOf(FailsWith(FaultKind::kAsyncInFlight, "the block exits"),
                          FailsWith(FaultKind::kAsyncInFlight, instruction));
  };
  ExpectAlways(Feed::kTma, Flaw::kExitDuringTma, in("cp.async.bulk.tensor"));
  ExpectAlways(Feed::kTma, Flaw::kExitDuringProduct, in("wgmma.mma_async"));
}

}  // namespace
}  // namespace kimi::ptx
