// What the stand-in for the runtime offers the stand-ins for NVIDIA's libraries.
#pragma once

#include <driver_types.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace kimi::emulator::library {

// Device memory as a library's kernel sees it while it runs.
struct KernelMemory {
  // Copies from the device. Faults if the bytes have been freed or were never written.
  std::function<void(const void* source, std::byte* destination, std::uint64_t bytes)> read;
  // Copies to the device. Faults if the bytes have been freed.
  std::function<void(void* destination, const std::byte* source, std::uint64_t bytes)> write;
};

// Queues `kernel` in `stream` of the current device, or captures it, as cudaLaunchKernel would.
// A fault leaves `kernel` by an exception.
cudaError_t Launch(const char* name, cudaStream_t stream,
                   std::function<void(const KernelMemory&)> kernel);

// Whether the range lies within one live allocation of `device`.
bool IsDeviceRange(int device, const void* start, std::uint64_t bytes);

// What creating and destroying a cuBLAS handle mean to the runtime: both count in the statistics
// and are forbidden during a capture, and destruction waits for the handle's device.
cudaError_t OpenCublasHandle();
cudaError_t CloseCublasHandle(int device);

// ---- For NCCL. A `communicator` is any address that stands for one.

struct Progress {
  std::optional<int> awaited_rank;  // None when it has ended.
  bool moved = false;
};

// Like Launch(), for one kernel that does all of `calls`. `step` never waits, and is called until
// it has ended.
cudaError_t LaunchCollectives(const void* communicator, std::vector<std::string> calls,
                              cudaStream_t stream,
                              std::function<Progress(const KernelMemory&)> step);
bool HasQueuedCollectives(const void* communicator);

// In between, any use of the stream is a misuse.
void HoldStream(const void* communicator, cudaStream_t stream);
void ReleaseStream(const void* communicator);

// For a poll that finds `rank` missing: sleeps a moment, or ends the process after too long.
void PauseForRank(const char* call, int rank, std::chrono::steady_clock::time_point since);

// As for a cuBLAS handle. No graph may hold the communicator when it is closed.
cudaError_t OpenCommunicator();
cudaError_t CloseCommunicator(const void* communicator, int device);

}  // namespace kimi::emulator::library
