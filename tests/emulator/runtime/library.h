// What the stand-in for the runtime offers the stand-ins for NVIDIA's libraries.
#pragma once

#include <driver_types.h>

#include <cstddef>
#include <cstdint>
#include <functional>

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

}  // namespace kimi::emulator::library
