// The forms and rules of sm_90a that CUTLASS's kernels do not reach, against the PTX manual and
// cuda.h.

#include <cuda_bf16.h>

#include <array>

#include "cuda/kernels/hopper/tma.cuh"
#include "cuda/kernels/hopper/wgmma.cuh"
#include "hopper_test.h"

namespace kimi::ptx {
namespace {

using namespace kimi::cuda;
using namespace kimi::cuda::hopper;
using Tma = HopperTest;

constexpr auto kInts = CU_TENSOR_MAP_DATA_TYPE_INT32;
constexpr int kBoxInts = 256;

// Both addresses and the size are multiples of 16.
__device__ inline void LoadBytes(std::uint32_t shared, const void* global, int bytes,
                                 Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(shared),
      "l"(global), "r"(bytes), "r"(barrier.address())
      : "memory");
}

enum class Form { kBytes, k1d, k2d, k5d };

struct Fetch {
  CUtensorMap map;
  const CUtensorMap* global_map = nullptr;  // Takes its place.
  const int* from = nullptr;
  Form form = Form::k2d;
  int col = 0;
  int row = 0;
  int offset = 0;  // In shared memory.
};

// Copies a box of kBoxInts to `out`, as it lies in shared memory.
__global__ void FetchBox(const __grid_constant__ Fetch f, int* out) {
  __shared__ alignas(kSwizzleAlignment) int box[2 * kBoxInts];
  __shared__ Barrier barrier;
  if (threadIdx.x == 0) {
    const CUtensorMap* map = f.global_map != nullptr ? f.global_map : &f.map;
    const std::uint32_t to = SharedAddress(box) + f.offset;
    barrier.Init(1);
    FenceAsyncProxy();
    barrier.ArriveExpecting(4 * kBoxInts);
    if (f.form == Form::kBytes) {
      asm volatile("cp.async.bulk.prefetch.L2.global [%0], 64;" ::"l"(f.from + f.col));
      LoadBytes(to, f.from + f.col, 4 * kBoxInts, barrier);
    } else if (f.form == Form::k2d) {
      asm volatile("cp.async.bulk.prefetch.tensor.2d.L2.global [%0, {0, 0}];" ::"l"(map));
      LoadBox(to, *map, f.col, f.row, barrier, Keep::kLeast);
    } else if (f.form == Form::k1d) {
      asm volatile(
          "cp.async.bulk.tensor.1d.shared::cta.global.tile.mbarrier::complete_tx::bytes"
          " [%0], [%1, {%2}], [%3];" ::"r"(to),
          "l"(map), "r"(f.col), "r"(barrier.address()));
    } else {
      asm volatile(
          "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
          " [%0], [%1, {0, 1, 0, 1, %2}], [%3];" ::"r"(to),
          "l"(map), "r"(f.row), "r"(barrier.address()));
    }
  }
  __syncthreads();
  barrier.Wait(0);
  out[threadIdx.x] = box[f.offset / 4 + threadIdx.x];
}

std::optional<Fault> Fetched(const Fetch& fetch, int* out) {
  FetchBox<<<1, kBoxInts>>>(fetch, out);
  return Finish();
}

template <typename Value>
void ExpectBox(const Fetch& fetch, Value value) {
  const DeviceArray<int> out(kBoxInts);
  ASSERT_THAT(Fetched(fetch, out), Succeeds());
  std::vector<int> expected(kBoxInts);
  for (int i = 0; i < kBoxInts; ++i) expected[i] = value(i);
  EXPECT_EQ(out.Read(), expected);
}

TEST_F(Tma, FillsWhatIsOutsideTheTensorWithZeros) {
  const DeviceArray from(Iota(10 * 16));
  const CUtensorMap map = Map(from, kInts, {{13, 16}, {10, 16, 64}});
  for (const auto [col, row] : {std::array{-4, -3}, {4, 2}}) {
    ExpectBox({.map = map, .col = col, .row = row}, [col = col, row = row](int i) {
      const int x = col + i % 16;
      const int y = row + i / 16;
      return x >= 0 && x < 13 && y >= 0 && y < 10 ? 16 * y + x : 0;
    });
  }
}

// The pieces of 16 bytes in a row change places by the number of the 128 bytes that hold them.
TEST_F(Tma, Swizzles) {
  const DeviceArray from(Iota(kBoxInts));
  for (const auto swizzle :
       {CU_TENSOR_MAP_SWIZZLE_32B, CU_TENSOR_MAP_SWIZZLE_64B, CU_TENSOR_MAP_SWIZZLE_128B}) {
    const int pieces = 1 << swizzle;
    const int rows = kBoxInts / 4 / pieces;
    ExpectBox({Map(from, kInts, {{4 * pieces, 4 * pieces}, {rows, rows, 16 * pieces}}, swizzle)},
              [&](int i) { return i ^ 4 * (i / 32 % pieces); });
  }
}

TEST_F(Tma, TakesRunsOfBytesAndOneToFiveDimensions) {
  const DeviceArray from(Iota(4096));
  const auto shifted = [](int i) { return 8 + i; };
  ExpectBox({.from = from, .form = Form::kBytes, .col = 8, .offset = 16}, shifted);
  ExpectBox({.map = Map(from, kInts, {{4096, 256}}), .form = Form::k1d, .col = 8}, shifted);
  const CUtensorMap map =
      Map(from, kInts, {{16, 16}, {3, 2, 64}, {2, 2, 256}, {3, 2, 1024}, {4, 2, 4096}});
  ExpectBox({.map = map, .form = Form::k5d, .row = 2}, [](int i) {
    return i % 16 + 16 * (1 + i / 16 % 2) + 64 * (i / 32 % 2) + 256 * (1 + i / 64 % 2) +
           1024 * (2 + i / 128);
  });
}

TEST_F(Tma, ReadsAMapInGlobalMemoryAndPoisonWhereNothingWrote) {
  const DeviceArray<int> from(kBoxInts);
  cudaMemset(from, 0, 100);
  const DeviceArray maps(std::vector{Map(from, kInts, {{16, 16}, {16, 16, 64}})});
  ExpectBox({.global_map = maps}, [](int i) { return i < 25 ? 0 : -1; });
}

TEST_F(Tma, ChecksItsOperands) {
  const DeviceArray from(Iota(kBoxInts));
  const DeviceArray<int> out(kBoxInts);
  const CUtensorMap map = Map(from, kInts, {{16, 16}, {17, 16, 64}});
  EXPECT_THAT(Fetched({.map = map, .offset = 128}, out), Succeeds());
  EXPECT_THAT(Fetched({.map = map, .offset = 64}, out),
              FailsWith(FaultKind::kMisaligned, "shared"));
  EXPECT_THAT(Fetched({.map = map, .col = 2}, out), FailsWith(FaultKind::kMisaligned, "its row"));
  EXPECT_THAT(Fetched({.map = map, .offset = 1152}, out),
              FailsWith(FaultKind::kOutOfBounds, "shared"));
  EXPECT_THAT(Fetched({.map = map, .row = 1}, out), FailsWith(FaultKind::kOutOfBounds, "global"));
  EXPECT_THAT(Fetched({.map = map, .form = Form::k1d}, out),
              FailsWith(FaultKind::kOutOfBounds, "2 dim"));
  EXPECT_THAT(Fetched({}, out), FailsWith(FaultKind::kUninitializedRead, "tensor map"));
  EXPECT_THAT(Fetched({.from = from, .form = Form::kBytes, .col = 1}, out),
              FailsWith(FaultKind::kMisaligned, "global"));
}

TEST_F(Tma, MapsKeepTheDriversRules) {
  const DeviceArray data(Iota(4));
  const auto accepts = [&](int offset, std::initializer_list<TensorAxis> axes,
                           CUtensorMapSwizzle swizzle = CU_TENSOR_MAP_SWIZZLE_NONE) {
    Map(data + offset, kInts, axes, swizzle);
    return stream_.TakeFailure().ok();
  };
  EXPECT_TRUE(accepts(0, {{Index{1} << 32, 256}, {1, 256, (Index{1} << 40) - 16}}));
  EXPECT_FALSE(accepts(1, {{4, 4}}));
  EXPECT_FALSE(accepts(0, {}));
  EXPECT_FALSE(accepts(0, {{0, 4}}));
  EXPECT_FALSE(accepts(0, {{(Index{1} << 32) + 1, 4}}));
  EXPECT_FALSE(accepts(0, {{4, 260}}));
  EXPECT_FALSE(accepts(0, {{4, 2}}));
  EXPECT_FALSE(accepts(0, {{4, 4}, {1, 0, 16}}));
  EXPECT_FALSE(accepts(0, {{4, 4}, {1, 1, 24}}));
  EXPECT_FALSE(accepts(0, {{4, 4}, {1, 1, Index{1} << 40}}));
  EXPECT_FALSE(accepts(0, {{32, 32}}, CU_TENSOR_MAP_SWIZZLE_64B));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

__global__ void StoreBytes(int* out, bool fences, int pending, bool reuses) {
  __shared__ alignas(16) int values[kWarp];
  values[threadIdx.x] = threadIdx.x;
  if (fences) FenceAsyncProxy();
  __syncwarp();
  if (IsElected()) {
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 128;" ::"l"(out),
                 "r"(SharedAddress(values))
                 : "memory");
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 1;" ::: "memory");
    if (pending == 0) asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
  }
  __syncwarp();
  if (reuses) values[threadIdx.x] = 0;
}

TEST_F(Tma, StoresNeedAFenceBeforeAndAWaitAfter) {
  const DeviceArray<int> out(kWarp);
  StoreBytes<<<1, kWarp>>>(out, true, 0, true);
  ASSERT_THAT(Finish(), Succeeds());
  EXPECT_EQ(out.Read(), Iota(kWarp));
  StoreBytes<<<1, kWarp>>>(out, false, 0, true);
  EXPECT_THAT(Finish(), FailsWith(FaultKind::kMissingFence));
  StoreBytes<<<1, kWarp>>>(out, true, 1, true);
  EXPECT_THAT(Finish(), FailsWith(FaultKind::kAsyncInFlight, "4-byte write"));
  StoreBytes<<<1, kWarp>>>(out, true, 1, false);
  EXPECT_THAT(Finish(), FailsWith(FaultKind::kAsyncInFlight, "the block exits"));
}

__global__ void StoreBox(const __grid_constant__ CUtensorMap map, int row) {
  __shared__ alignas(kSwizzleAlignment) int box[kBoxInts];
  box[Swizzled(4 * threadIdx.x) / 4] = threadIdx.x;
  FenceAsyncProxy();
  __syncthreads();
  if (threadIdx.x != 0) return;
  asm volatile(
      "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {0, %1}], [%2];"
      " cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::"l"(&map),
      "r"(row), "r"(SharedAddress(box)));
}

TEST_F(Tma, StoresOnlyWhatIsInsideTheTensor) {
  const DeviceArray out(Zeros(kBoxInts));
  const CUtensorMap map = Map(out, kInts, {{30, 32}, {7, 8, 128}}, CU_TENSOR_MAP_SWIZZLE_128B);
  StoreBox<<<1, kBoxInts>>>(map, 1);
  ASSERT_THAT(Finish(), Succeeds());
  std::vector<int> expected(kBoxInts);
  for (int i = 32; i < 7 * 32; ++i) expected[i] = i % 32 < 30 ? i - 32 : 0;
  EXPECT_EQ(out.Read(), expected);
  StoreBox<<<1, kBoxInts>>>(map, -1);
  EXPECT_THAT(Finish(), FailsWith(FaultKind::kOutOfBounds, "before its tensor"));
}

// out[64 x 96] = a[64 x 16] * b[16 x 96], with `a` in registers and `b` transposed, in two slabs.
// Then a narrower product adds to the first columns.
__global__ void MultiplyTransposed(const __grid_constant__ CUtensorMap b, const std::uint32_t* a,
                                   bool fences, float* out) {
  constexpr int kSlabBytes = 16 * kSwizzleBytes;
  __shared__ alignas(kSwizzleAlignment) char slabs[2][kSlabBytes];
  __shared__ Barrier barrier;
  if (threadIdx.x == 0) {
    barrier.Init(1);
    FenceAsyncProxy();
    barrier.ArriveExpecting(sizeof slabs);
    for (int i = 0; i < 2; ++i) LoadBox(SharedAddress(slabs[i]), b, 64 * i, 0, barrier);
  }
  __syncthreads();
  const int row = threadIdx.x / kWarp * 16 + threadIdx.x % kWarp / 4;
  const int pair = threadIdx.x % 4;
  std::uint32_t registers[4];
  for (int i = 0; i < 4; ++i) registers[i] = a[(row + i % 2 * 8) * 8 + i / 2 * 4 + pair];
  float sums[48] = {};
  Pin(registers);
  barrier.Wait(0);
  const Operand operand = Operand::At(SharedAddress(slabs), kSlabBytes);
  FenceProducts();
  Wgmma<96>::Run<true>(sums, registers, operand, false);
  if (fences) FenceProducts();
  Wgmma<32>::Run<true>(sums, registers, operand, true);
  CommitProducts();
  WaitForProducts<0>();
  Pin(sums);
  for (int i = 0; i < 48; ++i)
    out[(row + i / 2 % 2 * 8) * 96 + i / 4 * 8 + 2 * pair + i % 2] = sums[i];
}

TEST_F(HopperTest, MultipliesRegistersByATransposedOperand) {
  std::vector<__nv_bfloat16> values(64 * 16 + 16 * 96);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * i % 23) - 11;
  const __nv_bfloat16* b = &values[64 * 16];
  std::vector<float> expected(64 * 96);
  for (int i = 0; i < 64 * 96; ++i) {
    for (int k = 0; k < 16; ++k) {
      expected[i] +=
          float{values[i / 96 * 16 + k]} * float{b[k * 96 + i % 96]} * (i % 96 < 32 ? 2 : 1);
    }
  }
  const DeviceArray device(values);
  const DeviceArray<float> out(expected.size());
  const CUtensorMap map = Map(device + 64 * 16, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16,
                              {{96, 64}, {16, 16, 2 * 96}}, CU_TENSOR_MAP_SWIZZLE_128B);
  const auto* a = reinterpret_cast<const std::uint32_t*>(device + 0);
  MultiplyTransposed<<<1, kWarpgroup>>>(map, a, true, out);
  ASSERT_THAT(Finish(), Succeeds());
  EXPECT_EQ(out.Read(), expected);
  MultiplyTransposed<<<1, kWarpgroup>>>(map, a, false, out);
  EXPECT_THAT(Finish(), FailsWith(FaultKind::kMissingFence, "written by wgmma"));
  MultiplyTransposed<<<1, kWarpgroup - kWarp>>>(map, a, true, out);
  EXPECT_THAT(Finish(), FailsWith(FaultKind::kDivergentBarrier, "only 3 warps"));
}

// Writes whether the first phase has ended after one arrival, and after `more`.
__global__ void Count(int expected, int more, bool invalidates, int* ended) {
  __shared__ Barrier barrier;
  const std::uint32_t address = barrier.address();
  barrier.Init(expected);
  std::uint64_t state;
  asm volatile("mbarrier.arrive.shared.b64 %0, [%1];" : "=l"(state) : "r"(address));
  for (int i = 0; i < 2; ++i) {
    asm volatile(
        "{ .reg .pred p; mbarrier.test_wait.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
        : "=r"(ended[i])
        : "r"(address), "l"(state));
    if (i == 0) asm volatile("mbarrier.arrive.shared.b64 _, [%0], %1;" ::"r"(address), "r"(more));
  }
  if (invalidates) asm volatile("mbarrier.inval.shared.b64 [%0];" ::"r"(address));
  barrier.Init(1);
}

TEST(Mbarriers, CountWithinTheirLimits) {
  const DeviceArray<int> ended(2);
  Count<<<1, 1>>>(5, 4, true, ended);
  ASSERT_THAT(Finish(), Succeeds());
  EXPECT_THAT(ended.Read(), testing::ElementsAre(0, 1));
  Count<<<1, 1>>>(5, 3, true, ended);
  ASSERT_THAT(Finish(), Succeeds());
  EXPECT_THAT(ended.Read(), testing::ElementsAre(0, 0));
  Count<<<1, 1>>>(5, 5, true, ended);
  EXPECT_THAT(Finish(), FailsWith(FaultKind::kMbarrier, "lacks only 4"));
  Count<<<1, 1>>>(1 << 20, 1, true, ended);
  EXPECT_THAT(Finish(), FailsWith(FaultKind::kMbarrier, "cannot expect"));
  Count<<<1, 1>>>(5, 4, false, ended);
  EXPECT_THAT(Finish(), FailsWith(FaultKind::kMbarrier, "without mbarrier.inval"));
}

// One phase covers a copy of each kind, although neither counts as an arrival.
__global__ void CopyBothWays(const int* from, int block, bool waits, int* to) {
  __shared__ alignas(16) int values[8];
  __shared__ Barrier barrier;
  barrier.Init(1);
  FenceAsyncProxy();
  CopyAsync<16>(SharedAddress(values), from);
  asm volatile(
      "cp.async.mbarrier.arrive.shared.b64 [%0]; mbarrier.expect_tx.shared.b64 [%0], 16;" ::"r"(
          barrier.address()));
  LoadBytes(SharedAddress(values + 4), from + 4, 16, barrier);
  asm volatile(
      "{ .reg .b32 a; mapa.shared::cluster.u32 a, %0, %1;"
      " mbarrier.arrive.release.cluster.shared::cluster.b64 _, [a]; }" ::"r"(barrier.address()),
      "r"(block)
      : "memory");
  if (waits) barrier.Wait(0);
  for (int i = 0; i < 8; ++i) to[i] = values[i];
}

TEST(Mbarriers, TrackCopiesApartFromArrivals) {
  const DeviceArray from(Iota(8));
  const DeviceArray<int> to(8);
  CopyBothWays<<<1, 1>>>(from, 0, true, to);
  ASSERT_THAT(Finish(), Succeeds());
  EXPECT_EQ(to.Read(), Iota(8));
  CopyBothWays<<<1, 1>>>(from, 0, false, to);
  EXPECT_THAT(Finish(), FailsWith(FaultKind::kAsyncInFlight, "(cp.async.mbarrier"));
  CopyBothWays<<<1, 1>>>(from, 1, true, to);
  EXPECT_THAT(Finish(), FailsWith(FaultKind::kOutOfBounds, "cluster of one"));
}

// The second warp wants the second phase, which the first may not even have begun.
__global__ void SkipAPhase(bool ordered) {
  __shared__ Barrier barrier;
  if (threadIdx.x == 0) barrier.Init(kWarp);
  __syncthreads();
  if (threadIdx.x < kWarp) {
    barrier.Arrive();
    barrier.Wait(0);
    barrier.Arrive();
    ArriveAt(1, 2 * kWarp);
  } else {
    if (ordered) SyncAt(1, 2 * kWarp);
    barrier.Wait(1);
  }
}

TEST(Mbarriers, AWaitMustKnowThePhaseBeforeIt) {
  for (int i = 0; i < 8; ++i) {
    SkipAPhase<<<1, 2 * kWarp>>>(true);
    EXPECT_THAT(Finish(), Succeeds());
    SkipAPhase<<<1, 2 * kWarp>>>(false);
    EXPECT_THAT(Finish(), FailsWith(FaultKind::kMbarrier, " a lap "));
  }
}

// It starts with 168 registers a thread.
template <int kKept, int kClaimed>
__global__ void __launch_bounds__(3 * kWarpgroup, 1) Trade() {
  WarpgroupIndex() == 0 ? ReleaseRegisters<kKept>() : ClaimRegisters<kClaimed>();
}

TEST(Registers, ComeFromTheBlocksOwn) {
  Trade<24, 240><<<1, 3 * kWarpgroup>>>();
  EXPECT_THAT(Finish(), Succeeds());
  Trade<32, 240><<<1, 3 * kWarpgroup>>>();
  EXPECT_THAT(Finish(), FailsWith(FaultKind::kDeadlock, "waits for 72 more registers"));
  Trade<24, 160><<<1, 3 * kWarpgroup>>>();
  EXPECT_THAT(Finish(), FailsWith(FaultKind::kRegisters, "cannot grow"));
}

__global__ void __cluster_dims__(2) InPairs() {}

TEST(Clusters, OfSeveralBlocksAreRefused) {
  InPairs<<<2, 1>>>();
  EXPECT_THAT(Finish(), FailsWith(FaultKind::kUnsupported, "cluster"));
}

}  // namespace
}  // namespace kimi::ptx
