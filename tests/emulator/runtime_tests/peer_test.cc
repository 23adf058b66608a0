// Devices that reach each other's memory, in one process and in two.
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>

#include "emulator/runtime_tests/fixture.h"

namespace kimi::emulator {
namespace {

// Device 0 is current. What a device has once shared changes how its kernels run, so this is a
// program of its own.
class Peers : public RuntimeTest {
 protected:
  void SetUp() override {
    RuntimeTest::SetUp();
    if (IsSkipped()) return;
    for (const int device : {1, 0}) {
      EXPECT_CUDA(cudaSetDevice(device));
      streams_[device] = NewStream();
      words_[device] = NewDeviceHolding(0);
    }
    EXPECT_CUDA(cudaDeviceEnablePeerAccess(1, 0));
  }

  void TearDown() override {
    if (!IsSkipped()) {
      EXPECT_CUDA(cudaSetDevice(0));
      EXPECT_CUDA(cudaDeviceDisablePeerAccess(1));
    }
    RuntimeTest::TearDown();
  }

  static void ExpectError(cudaError_t actual, cudaError_t expected) {
    EXPECT_EQ(actual, expected);
    EXPECT_EQ(cudaGetLastError(), expected);
  }

  void ExpectStuck(int device) {
    for (int i = 0; i < 5; ++i) EXPECT_EQ(cudaStreamQuery(streams_[device]), cudaErrorNotReady);
  }

  std::array<cudaStream_t, 2> streams_{};
  std::array<int*, 2> words_{};
};

TEST_F(Peers, AccessGoesOneWayAndIsEnabledOnce) {
  int possible = -1;
  EXPECT_CUDA(cudaDeviceCanAccessPeer(&possible, 0, 0));
  EXPECT_EQ(possible, 0);
  ExpectError(cudaDeviceEnablePeerAccess(0, 0), cudaErrorInvalidDevice);
  ExpectError(cudaDeviceEnablePeerAccess(1, 0), cudaErrorPeerAccessAlreadyEnabled);
  EXPECT_CUDA(Set(words_[1], 7));
  EXPECT_CUDA(cudaDeviceSynchronize());

  EXPECT_CUDA(cudaSetDevice(1));
  EXPECT_EQ(Peek(words_[1]), 7);
  ExpectError(cudaDeviceDisablePeerAccess(0), cudaErrorPeerAccessNotEnabled);
  EXPECT_CUDA(Set(words_[0], 7));
  ExpectFault(cudaErrorIllegalAddress, "belongs to device 0");
}

TEST_F(Peers, RefusesWhatItCannotFollow) {
  EXPECT_CUDA(cudaSetDevice(1));
  int* const unwritten = NewDevice();
  EXPECT_CUDA(cudaSetDevice(0));
  EXPECT_CUDA(Add(words_[0], unwritten, 1));
  ExpectFault(cudaErrorLaunchFailure, "its own device has not written");
  EXPECT_CUDA(Launch(kOneThread, kernels_.arrive, words_[1], words_[0]));
  ExpectFault(cudaErrorIllegalInstruction, "would not be atomic");
}

TEST_F(Peers, APollNeedsSystemScope) {
  EXPECT_CUDA(Launch(kOneThread, kernels_.await, words_[1], false));
  ExpectFault(cudaErrorLaunchFailure, "lacks system scope");
  EXPECT_CUDA(Launch(kOneThread, kernels_.await, words_[0], false));
  ExpectFault(cudaErrorLaunchFailure, "polls");
}

TEST_F(Peers, AKernelAwaitsAnotherDeviceWhileTheHostGoesOn) {
  EXPECT_CUDA(cudaSetDevice(1));
  EXPECT_CUDA(Launch({.stream = streams_[1]}, kernels_.await, words_[1], true));
  ExpectStuck(1);
  EXPECT_CUDA(cudaSetDevice(0));
  EXPECT_CUDA(Add(words_[1], NewDeviceHolding(6), 1, streams_[0]));
  EXPECT_CUDA(cudaStreamSynchronize(streams_[0]));
  EXPECT_CUDA(cudaSetDevice(1));
  EXPECT_EQ(Peek(words_[1]), 7);
  EXPECT_CUDA(cudaStreamSynchronize(streams_[1]));
}

TEST_F(Peers, TheHostEndsAPoll) {
  int* const flag = NewPinned();
  *flag = 0;
  EXPECT_CUDA(Launch({.stream = streams_[0]}, kernels_.await, flag, true));
  ExpectStuck(0);
  std::atomic_ref(*flag).store(1);
  EXPECT_CUDA(cudaStreamSynchronize(streams_[0]));
}

TEST_F(Peers, MemoryThatIsFreedUnderAPollFaults) {
  EXPECT_CUDA(cudaSetDevice(1));
  void* flag = nullptr;
  EXPECT_CUDA(cudaMalloc(&flag, sizeof(int)));
  EXPECT_CUDA(cudaMemset(flag, 0, sizeof(int)));
  EXPECT_CUDA(cudaDeviceSynchronize());
  EXPECT_CUDA(cudaSetDevice(0));
  EXPECT_CUDA(Launch({.stream = streams_[0]}, kernels_.await, flag, true));
  ExpectStuck(0);
  EXPECT_CUDA(cudaFree(flag));
  ExpectFault(cudaErrorIllegalAddress, "no live allocation");
}

TEST_F(Peers, ReportsAWaitThatNothingEnds) {
  const auto stuck = [&] {
    control().SetStallLimits({.blocking_seconds = 0.01});
    Launch(kOneThread, kernels_.await, words_[0], true);
    cudaDeviceSynchronize();
  };
  EXPECT_DEATH(stuck(), "blocks behind .*AwaitKernel.*which polls memory that nothing changes");
}

// A child inherits the device's memory as a copy, so only what it opens is shared.
TEST_F(Peers, AnotherProcessOpensAnAllocation) {
  int* const word = NewDeviceHolding(0);
  cudaIpcMemHandle_t handle{};
  ExpectError(cudaIpcGetMemHandle(&handle, word + 1), cudaErrorInvalidValue);
  EXPECT_CUDA(cudaIpcGetMemHandle(&handle, word));
  void* opened = nullptr;
  const auto open = [&] {
    return cudaIpcOpenMemHandle(&opened, handle, cudaIpcMemLazyEnablePeerAccess);
  };
  ExpectError(open(), cudaErrorDeviceUninitialized);

  std::array<int, 2> until_closed{};
  ASSERT_EQ(pipe(until_closed.data()), 0);
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    close(until_closed[1]);
    cudaSetDevice(1);
    if (open() != cudaSuccess) std::_Exit(1);
    Set(static_cast<int*>(opened), 7);
    cudaDeviceSynchronize();
    char byte = 0;
    std::_Exit(read(until_closed[0], &byte, 1) == 0 ? cudaIpcCloseMemHandle(opened) : 1);
  }
  EXPECT_CUDA(Launch(kOneThread, kernels_.await, word, true));
  EXPECT_CUDA(cudaDeviceSynchronize());
  EXPECT_EQ(Peek(word), 7);
  EXPECT_DEATH(cudaFree(word), "another process has opened the memory");
  for (const int end : until_closed) close(end);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace kimi::emulator
