// What the tests that run kernels in the emulator share.
#pragma once

#include <cuda_runtime.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <numeric>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "emulator/control.h"

namespace kimi::ptx {

inline void PrintTo(const Fault& fault, std::ostream* out) { *out << fault.message; }

template <typename T>
class DeviceArray {
 public:
  // Never written.
  explicit DeviceArray(std::size_t size) : size_(size) {
    EXPECT_EQ(cudaMalloc(&data_, size * sizeof(T)), cudaSuccess);
  }
  explicit DeviceArray(const std::vector<T>& values) : DeviceArray(values.size()) {
    cudaMemcpy(data_, values.data(), size_ * sizeof(T), cudaMemcpyHostToDevice);
  }
  DeviceArray(const DeviceArray&) = delete;
  ~DeviceArray() { cudaFree(data_); }

  operator T*() const { return data_; }

  std::vector<T> Read() const {
    std::vector<T> values(size_);
    EXPECT_EQ(cudaMemcpy(values.data(), data_, size_ * sizeof(T), cudaMemcpyDeviceToHost),
              cudaSuccess);
    return values;
  }

 private:
  T* data_ = nullptr;
  std::size_t size_;
};

// 0, 1, 2 and so on.
inline std::vector<int> Iota(std::size_t size) {
  std::vector<int> values(size);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

inline std::vector<int> Zeros(std::size_t size) { return std::vector<int>(size); }

// Runs what has been launched. Returns its fault, and leaves the device usable.
inline std::optional<Fault> Finish() {
  const cudaError_t launched = cudaGetLastError();
  cudaDeviceSynchronize();
  std::optional<Fault> fault = emulator::FindControl()->LastFault();
  emulator::FindControl()->ClearFault();
  EXPECT_EQ(launched, cudaSuccess);
  return fault;
}

inline auto Succeeds() { return testing::Eq(std::nullopt); }

inline auto FailsWith(FaultKind kind, const std::string& words = "") {
  return testing::Optional(
      testing::AllOf(testing::Field(&Fault::kind, kind),
                     testing::Field(&Fault::message, testing::HasSubstr(words))));
}

// Changes the checks for a scope.
class ScopedChecks {
 public:
  explicit ScopedChecks(const Checks& checks)
      : before_(emulator::FindControl()->SetChecks(checks)) {}
  ScopedChecks(const ScopedChecks&) = delete;
  ~ScopedChecks() { emulator::FindControl()->SetChecks(before_); }

 private:
  Checks before_;
};

}  // namespace kimi::ptx
