#pragma once

#include <cuda_runtime_api.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <vector>

#include "emulator/control.h"
#include "emulator/runtime_tests/kernels.h"

#define EXPECT_CUDA(call) EXPECT_EQ(call, cudaSuccess)

namespace kimi::emulator {

// What an int holds that nothing has written.
inline constexpr int kUnwritten = -1;

// Runs under kimi-emulate --gpus 2. What the methods create is released when the test ends, and
// nothing else may be left.
class RuntimeTest : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  static const Control& control() { return *FindControl(); }
  static int Capability();

  int* NewDevice(std::size_t ints = 1);
  int* NewDeviceHolding(int value);  // On return the value is in place.
  int* NewPinned(std::size_t ints = 1);
  cudaStream_t NewStream(unsigned flags = cudaStreamNonBlocking);
  cudaEvent_t NewEvent(unsigned flags = cudaEventDefault);

  // Captures what `queue` puts in `stream`, and instantiates it.
  cudaGraphExec_t NewGraph(cudaStream_t stream, const std::function<void()>& queue);

  // What device memory holds now. Runs nothing that is queued.
  int Peek(const int* device);

  // Synchronises, expects a fault whose message holds `message`, and clears it.
  static void ExpectFault(cudaError_t error, const char* message);

  // Returns the launch's status, and leaves no last error.
  template <typename... Arguments>
  static cudaError_t Launch(const cudaLaunchConfig_t& config, const void* kernel,
                            Arguments... arguments) {
    void* pointers[] = {static_cast<void*>(&arguments)..., nullptr};
    const cudaError_t status = cudaLaunchKernelExC(&config, kernel, pointers);
    EXPECT_EQ(cudaGetLastError(), status);
    return status;
  }
  static constexpr cudaLaunchConfig_t kOneThread = {};

  const Kernels& kernels_ = GetKernels();

 private:
  std::vector<std::function<void()>> releases_;
};

}  // namespace kimi::emulator
