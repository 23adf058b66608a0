#include <map>
#include <string>
#include <thread>
#include <tuple>

#include "emulator/runtime_tests/fixture.h"

namespace kimi::emulator {
namespace {

using ::testing::Contains;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Devices = RuntimeTest;
using Launches = RuntimeTest;
using Faults = RuntimeTest;
using Controls = RuntimeTest;

constexpr auto kMaxDynamicShared = cudaFuncAttributeMaxDynamicSharedMemorySize;

int Attribute(cudaDeviceAttr attribute) {
  int value = 0;
  EXPECT_CUDA(cudaDeviceGetAttribute(&value, attribute, 0));
  return value;
}

TEST_F(Devices, HaveTheAttributesOfARealCard) {
  const std::map<int, std::tuple<std::string, int, int>> cards = {
      {80, {"A100", 108, 163}}, {89, {"RTX 4090", 128, 99}}, {90, {"H100", 132, 227}}};
  const auto& [name, multiprocessors, shared_kb] = cards.at(Capability());
  cudaDeviceProp card = {};
  EXPECT_CUDA(cudaGetDeviceProperties(&card, 1));
  EXPECT_THAT(card.name, HasSubstr(name));
  EXPECT_EQ(card.multiProcessorCount, multiprocessors);
  EXPECT_EQ(Attribute(cudaDevAttrMultiProcessorCount), multiprocessors);
  EXPECT_EQ(Attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin), shared_kb * 1024);
  EXPECT_EQ(cudaGetDeviceProperties(&card, 2), cudaErrorInvalidDevice);
}

TEST_F(Devices, EachThreadKeepsItsLastErrorUntilItAsks) {
  EXPECT_EQ(cudaSetDevice(2), cudaErrorInvalidDevice);
  EXPECT_CUDA(cudaSetDevice(1));
  std::thread([] { EXPECT_CUDA(cudaPeekAtLastError()); }).join();
  EXPECT_EQ(cudaPeekAtLastError(), cudaErrorInvalidDevice);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidDevice);
  EXPECT_CUDA(cudaGetLastError());
  EXPECT_STREQ(cudaGetErrorName(cudaErrorInvalidDevice), "cudaErrorInvalidDevice");
  EXPECT_STREQ(cudaGetErrorString(cudaErrorMemoryAllocation), "out of memory");
}

TEST_F(Devices, WhatIsNotImplementedAbortsWithItsName) {
  void* data = nullptr;
  EXPECT_DEATH(cudaMallocManaged(&data, 4), "not implemented: cudaMallocManaged");
  EXPECT_DEATH(Attribute(cudaDevAttrMaxTexture1DWidth), "cudaDeviceGetAttribute with attribute 21");
  EXPECT_DEATH(cudaStreamQuery(cudaStreamPerThread), "cudaStreamPerThread");
}

TEST_F(Launches, CopyArgumentsOfEverySize) {
  int* const out = NewPinned();
  EXPECT_CUDA(Launch(kOneThread, kernels_.mixed, char{1}, 20LL, short{300}, out));
  EXPECT_CUDA(cudaDeviceSynchronize());
  EXPECT_EQ(*out, 321);
}

TEST_F(Launches, StayWithinTheLimitsOfGridAndBlock) {
  for (const dim3 grid : {dim3(0), dim3(1, 0), dim3(1, 65536), dim3(1, 1, 65536), dim3(1U << 31)}) {
    EXPECT_EQ(Launch({grid, 1}, kernels_.empty), cudaErrorInvalidConfiguration);
  }
  for (const dim3 block : {dim3(0), dim3(1025), dim3(32, 33), dim3(1, 1, 65)}) {
    EXPECT_EQ(Launch({1, block}, kernels_.empty), cudaErrorInvalidConfiguration);
  }
  EXPECT_CUDA(Launch({{1, 65535}, 1}, kernels_.empty));
  EXPECT_CUDA(Launch({1, {4, 4, 64}}, kernels_.empty));
  EXPECT_CUDA(Launch({1, 128}, kernels_.bounded));
  EXPECT_EQ(Launch({1, 129}, kernels_.bounded), cudaErrorInvalidValue);
  EXPECT_EQ(Launch(kOneThread, &kernels_), cudaErrorInvalidDeviceFunction);
}

TEST_F(Launches, NeedTheRegistersOfTheMachineCode) {
  cudaFuncAttributes attributes = {};
  EXPECT_CUDA(cudaFuncGetAttributes(&attributes, kernels_.many_values));
  EXPECT_GT(attributes.numRegs, 96);
  EXPECT_LE(attributes.numRegs, 128);
  EXPECT_EQ(attributes.maxThreadsPerBlock, 512);
  EXPECT_EQ(Launch({1, 513}, kernels_.many_values, nullptr), cudaErrorLaunchOutOfResources);
}

TEST_F(Launches, LargeSharedMemoryNeedsAnOptInOnEachDevice) {
  const int most = Attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) - 1024;
  int* const out = NewPinned();
  const auto launch = [&](int bytes) {
    return Launch({1, 1, static_cast<std::size_t>(bytes)}, kernels_.shared, out, bytes / 4 - 1);
  };
  EXPECT_CUDA(launch(47 * 1024));
  EXPECT_EQ(launch(47 * 1024 + 4), cudaErrorInvalidValue);
  EXPECT_EQ(cudaFuncSetAttribute(kernels_.shared, kMaxDynamicShared, most + 1),
            cudaErrorInvalidValue);
  cudaGetLastError();
  EXPECT_CUDA(cudaFuncSetAttribute(kernels_.shared, kMaxDynamicShared, most));
  EXPECT_CUDA(launch(most));
  EXPECT_CUDA(cudaDeviceSynchronize());
  EXPECT_EQ(*out, most / 4 - 1);
  EXPECT_CUDA(cudaFuncSetAttribute(kernels_.shared, kMaxDynamicShared, 47 * 1024));

  EXPECT_CUDA(cudaFuncSetAttribute(kernels_.empty, kMaxDynamicShared, most));
  EXPECT_CUDA(cudaSetDevice(1));
  EXPECT_EQ(Launch({1, 1, 49 * 1024}, kernels_.empty), cudaErrorInvalidValue);
}

TEST_F(Launches, OccupancyIsLimitedByBlocksThreadsRegistersAndSharedMemory) {
  const auto blocks = [](const void* kernel, int threads, std::size_t shared) {
    int count = -1;
    EXPECT_CUDA(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&count, kernel, threads, shared));
    return count;
  };
  const bool ada = Capability() == 89;
  EXPECT_EQ(blocks(kernels_.set, 32, 0), ada ? 24 : 32);
  EXPECT_EQ(blocks(kernels_.set, 512, 0), ada ? 3 : 4);
  EXPECT_EQ(blocks(kernels_.many_values, 128, 0), 4);
  EXPECT_EQ(blocks(kernels_.shared, 32, 31 * 1024), ada ? 3 : Capability() == 80 ? 4 : 6);
  EXPECT_EQ(blocks(kernels_.shared, 32, 48 * 1024), 0);
}

TEST_F(Launches, ProgrammaticOnesNeedSm90AndMustWaitBeforeReading) {
  cudaStream_t stream = NewStream();
  int* const data = NewDevice(2);
  cudaLaunchAttribute attribute = {.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  attribute.val.programmaticStreamSerializationAllowed = 1;
  const auto launch = [&](bool early) {
    return Launch({1, 1, 0, stream, &attribute, 1}, kernels_.dependent, data + 1, data, early);
  };
  if (Capability() < 90) {
    EXPECT_EQ(launch(false), cudaErrorNotSupported);
    return;
  }
  for (const bool captured : {false, true}) {
    for (const bool early : {false, true}) {
      const auto queue = [&] {
        EXPECT_CUDA(Set(data, 5, stream));
        EXPECT_CUDA(launch(early));
      };
      captured ? static_cast<void>(cudaGraphLaunch(NewGraph(stream, queue), stream)) : queue();
      if (early) ExpectFault(cudaErrorLaunchFailure, "dependent launch");
      EXPECT_CUDA(cudaDeviceSynchronize());
      EXPECT_EQ(Peek(data + 1), 6);
    }
  }
  EXPECT_CUDA(launch(/*early=*/true));  // The host has seen the writer finish.
  EXPECT_CUDA(cudaDeviceSynchronize());
}

TEST_F(Faults, AreLateStickyAndConfinedToOneDevice) {
  int* const data = NewDeviceHolding(0);
  EXPECT_CUDA(Set(data + 1, 1));
  EXPECT_CUDA(Set(data, 1));
  EXPECT_FALSE(control().LastFault());
  EXPECT_EQ(cudaStreamSynchronize(nullptr), cudaErrorIllegalAddress);

  void* more = nullptr;
  EXPECT_EQ(cudaGetLastError(), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaGetLastError(), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaMalloc(&more, 4), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaMemset(data, 0, 4), cudaErrorIllegalAddress);
  EXPECT_CUDA(cudaSetDevice(1));
  EXPECT_CUDA(cudaDeviceSynchronize());
  EXPECT_CUDA(cudaSetDevice(0));

  control().ClearFault();
  EXPECT_FALSE(control().LastFault());
  EXPECT_EQ(Peek(data), 0);  // What followed the fault never ran.
}

TEST_F(Faults, NameTheirKindAndSourceLine) {
  EXPECT_CUDA(Set(reinterpret_cast<int*>(reinterpret_cast<char*>(NewDevice(2)) + 1), 1));
  testing::internal::CaptureStderr();
  EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorMisalignedAddress);
  const std::string printed = testing::internal::GetCapturedStderr();
  const ptx::Fault fault = control().LastFault().value_or(ptx::Fault());
  control().ClearFault();
  EXPECT_EQ(fault.kind, ptx::FaultKind::kMisaligned);
  EXPECT_THAT(fault.location.file, EndsWith("kernels.cu"));
  EXPECT_THAT(printed, HasSubstr("kernels.cu:" + std::to_string(fault.location.line)));
}

TEST_F(Controls, SwitchChecks) {
  int* const data = NewDevice(2);
  EXPECT_CUDA(Add(data, data + 1, 3));
  ExpectFault(cudaErrorLaunchFailure, "uninitialised read");

  const ptx::Checks before = control().SetChecks({.uninitialized_global = false});
  EXPECT_CUDA(Add(data, data + 1, 3));
  EXPECT_CUDA(cudaDeviceSynchronize());
  control().SetChecks(before);
  EXPECT_EQ(Peek(data), kUnwritten + 3);
}

TEST_F(Controls, CountEachLaunch) {
  int* const in = NewDeviceHolding(1);
  int* const out = NewDevice();
  control().StartCounting();
  EXPECT_CUDA(Launch({3, 64}, kernels_.empty));
  EXPECT_CUDA(Add(out, in, 1));
  EXPECT_CUDA(cudaDeviceSynchronize());
  const std::vector<LaunchRecord> records = control().StopCounting();
  ASSERT_EQ(records.size(), 2);
  EXPECT_EQ(records[0].kernel, "kimi::emulator::EmptyKernel()");
  EXPECT_EQ(records[0].grid.x * records[0].block.x, 192);
  const ptx::Counters& counters = records[1].counters;
  EXPECT_EQ(counters.loads.bytes, 4);
  EXPECT_EQ(counters.sites.size(), 2);
  ASSERT_EQ(counters.allocations.size(), 2);
  EXPECT_EQ(counters.allocations[0].base, reinterpret_cast<ptx::Address>(in));
}

TEST_F(Controls, DecodeEveryKernel) {
  const DecodeResult result = control().DecodeAll();
  EXPECT_THAT(result.kernels, Contains("kimi::emulator::ManyValuesKernel(float volatile*)"));
  EXPECT_THAT(result.errors, IsEmpty());
}

}  // namespace
}  // namespace kimi::emulator
