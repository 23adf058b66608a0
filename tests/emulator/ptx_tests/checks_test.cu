// The checks that the pipeline's faults do not reach. Each kernel runs with and without its flaw.

#include "device_test.h"

namespace kimi::ptx {
namespace {

__global__ void Copy(const int* from, int* to) { to[threadIdx.x] = from[threadIdx.x]; }

TEST(Checks, GlobalMemoryMustBeWrittenBeforeItIsRead) {
  const DeviceArray<int> fresh(32);
  const DeviceArray<int> out(32);
  Copy<<<1, 32>>>(fresh, out);
  EXPECT_THAT(Finish(), FailsWith(FaultKind::kUninitializedRead));

  const ScopedChecks checks({.uninitialized_global = false});
  Copy<<<1, 32>>>(fresh, out);
  ASSERT_THAT(Finish(), Succeeds());
  EXPECT_THAT(out.Read(), testing::Each(-1));
}

TEST(Checks, AnAllocationEndsAtItsLastByte) {
  const DeviceArray from(Iota(32));
  const DeviceArray<int> to(31);
  Copy<<<1, 31>>>(from, to);
  EXPECT_THAT(Finish(), Succeeds());
  Copy<<<1, 32>>>(from, to);
  EXPECT_THAT(Finish(), FailsWith(FaultKind::kOutOfBounds));
}

__global__ void LoadWide(const int* from, int4* to) { *to = *reinterpret_cast<const int4*>(from); }

TEST(Checks, AWideLoadMustBeAligned) {
  const DeviceArray from(Iota(8));
  const DeviceArray<int4> to(1);
  LoadWide<<<1, 1>>>(from + 4, to);
  EXPECT_THAT(Finish(), Succeeds());
  LoadWide<<<1, 1>>>(from + 2, to);
  EXPECT_THAT(Finish(), FailsWith(FaultKind::kMisaligned));
}

template <bool kSynchronizes>
__global__ void SwapLanes(int* data, int writers) {
  __shared__ int exchange[32];
  if (threadIdx.x < writers) exchange[threadIdx.x] = data[threadIdx.x];
  if (kSynchronizes) __syncwarp();
  data[threadIdx.x] = exchange[threadIdx.x ^ 1];
}

TEST(Checks, LanesOfAWarpRaceToo) {
  const DeviceArray data(Iota(32));
  SwapLanes<true><<<1, 32>>>(data, 32);
  ASSERT_THAT(Finish(), Succeeds());
  EXPECT_EQ(data.Read()[6], 7);
  SwapLanes<false><<<1, 32>>>(data, 32);
  EXPECT_THAT(Finish(), FailsWith(FaultKind::kSharedRace));
}

TEST(Checks, SharedMemoryMustBeWrittenBeforeItIsRead) {
  const DeviceArray data(Iota(32));
  SwapLanes<true><<<1, 32>>>(data, 31);
  EXPECT_THAT(Finish(), FailsWith(FaultKind::kUninitializedRead, "exchange"));
}

// The last block to arrive adds up what all wrote.
template <bool kFences>
__global__ void SumOfBlocks(int* parts, unsigned* arrivals, int* total) {
  parts[blockIdx.x] = blockIdx.x;
  if (kFences) __threadfence();
  if (atomicInc(arrivals, gridDim.x - 1) != gridDim.x - 1) return;
  __threadfence();
  int sum = 0;
  for (int i = 0; i < gridDim.x; ++i) sum += parts[i];
  *total = sum;
}

TEST(Checks, BlocksMustFenceWhatTheyHandOver) {
  const DeviceArray<int> parts(10);
  const DeviceArray<int> total(1);
  const DeviceArray arrivals(std::vector{0U});
  SumOfBlocks<true><<<10, 1>>>(parts, arrivals, total);
  ASSERT_THAT(Finish(), Succeeds());
  EXPECT_EQ(total.Read()[0], 45);
  SumOfBlocks<false><<<10, 1>>>(parts, arrivals, total);
  EXPECT_THAT(Finish(), FailsWith(FaultKind::kGlobalRace));
}

__global__ void Increment(int* counter) { ++*counter; }

TEST(Checks, BlocksRaceOnAPlainUpdate) {
  const DeviceArray counter(Zeros(1));
  Increment<<<1, 1>>>(counter);
  EXPECT_THAT(Finish(), Succeeds());
  Increment<<<2, 1>>>(counter);
  EXPECT_THAT(Finish(), FailsWith(FaultKind::kGlobalRace));
}

__global__ void MeetAtBarrier(int of_second_warp) {
  asm volatile("bar.sync %0, 64;" ::"r"(threadIdx.x < 32 ? 1 : of_second_warp));
}

TEST(Checks, WarpsAtDifferentBarriersAreADeadlock) {
  MeetAtBarrier<<<1, 64>>>(1);
  EXPECT_THAT(Finish(), Succeeds());
  MeetAtBarrier<<<1, 64>>>(2);
  EXPECT_THAT(Finish(), FailsWith(FaultKind::kDeadlock));
}

__global__ void Addresses(int* out) {
  __shared__ int fixed[12];
  extern __shared__ __align__(16) char dynamic[];
  out[0] = static_cast<int>(__cvta_generic_to_shared(dynamic) - __cvta_generic_to_shared(fixed));
}

TEST(Checks, DynamicSharedMemoryIsNoBetterAlignedThanOnACard) {
  const DeviceArray<int> out(1);
  Addresses<<<1, 1, 16>>>(out);
  ASSERT_THAT(Finish(), Succeeds());
  EXPECT_EQ(out.Read()[0] % 1024, 48);
}

__global__ void Unknown() { asm volatile("pmevent 1;"); }

TEST(Checks, AnUnknownInstructionIsAFailure) {
  Unknown<<<1, 1>>>();
  cudaGetLastError();
  EXPECT_THAT(Finish(), FailsWith(FaultKind::kUnsupported, "pmevent"));
}

}  // namespace
}  // namespace kimi::ptx
