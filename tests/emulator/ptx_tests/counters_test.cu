// The counters, on accesses whose cost the CUDA programming guide states.

#include "device_test.h"

namespace kimi::ptx {
namespace {

template <typename... Args>
Counters CountWarp(void (*kernel)(Args...), std::type_identity_t<Args>... args) {
  emulator::FindControl()->StartCounting();
  kernel<<<1, 32>>>(args...);
  EXPECT_THAT(Finish(), Succeeds());
  return emulator::FindControl()->StopCounting().at(0).counters;
}

__global__ void Gather(const int* from, int stride, int* to) {
  to[threadIdx.x] = from[threadIdx.x * stride];
}

TEST(Counters, CountTheSectorsThatALoadTouches) {
  const DeviceArray from(Iota(32 * 8));
  const DeviceArray<int> to(32);
  for (const int stride : {1, 2, 8}) {
    const Counters counters = CountWarp(Gather, from, stride, to);
    EXPECT_EQ(counters.loads.bytes, 128);
    EXPECT_EQ(counters.loads.ideal_sectors, 4);
    EXPECT_EQ(counters.loads.sectors, 4 * stride);
    EXPECT_EQ(counters.stores.sectors, 4);
    EXPECT_EQ(counters.allocations.size(), 2);
  }
  EXPECT_EQ(CountWarp(Gather, from + 1, 1, to).loads.sectors, 5);
  EXPECT_EQ(CountWarp(Gather, from, 0, to).loads.sectors, 1);
}

// One write to shared memory and one read, both at the given stride.
template <typename T>
__global__ void ThroughShared(int stride, T* data) {
  __shared__ T cells[32 * 33];
  cells[threadIdx.x * stride] = data[threadIdx.x];
  __syncwarp();
  data[threadIdx.x] = cells[(threadIdx.x ^ 1) * stride];
}

TEST(Counters, CountBankConflicts) {
  const DeviceArray words(Iota(32));
  for (const auto& [stride, passes] : {std::pair{1, 1}, {2, 2}, {32, 32}, {33, 1}}) {
    const Wavefronts shared = CountWarp(ThroughShared<int>, stride, words).shared;
    EXPECT_EQ(shared.ideal, 2) << stride;
    EXPECT_EQ(shared.actual, 2 * passes) << stride;
  }
}

TEST(Counters, ServeWideAccessesAQuarterOfAWarpAtATime) {
  const DeviceArray quads(std::vector<int4>(32));
  for (const auto& [stride, passes] : {std::pair{1, 4}, {8, 32}, {9, 4}}) {
    const Wavefronts shared = CountWarp(ThroughShared<int4>, stride, quads).shared;
    EXPECT_EQ(shared.ideal, 8) << stride;
    EXPECT_EQ(shared.actual, 2 * passes) << stride;
  }
}

}  // namespace
}  // namespace kimi::ptx
