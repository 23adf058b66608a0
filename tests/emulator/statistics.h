#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace kimi::emulator {

// What a program has asked of the GPUs, summed over all of them. Work counts when it is queued.
struct Statistics {
  // By demangled name. A product of cuBLAS counts as one kernel with the name of its function.
  std::map<std::string, std::uint64_t> kernels;
  std::uint64_t direct_launches = 0;
  std::uint64_t replayed_launches = 0;  // Kernels launched as part of a graph.
  std::uint64_t graph_launches = 0;
  std::uint64_t graph_instantiations = 0;

  // Calls of NCCL, such as "ncclAllReduce", by every rank in this process. Each call of a group
  // counts. They do not count as kernels.
  std::map<std::string, std::uint64_t> collectives;
  std::uint64_t direct_collectives = 0;
  std::uint64_t replayed_collectives = 0;

  std::uint64_t host_to_device_bytes = 0;
  std::uint64_t device_to_host_bytes = 0;
  std::uint64_t device_to_device_bytes = 0;
  std::uint64_t largest_device_to_host_bytes = 0;

  std::uint64_t allocations = 0;         // Calls of cudaMalloc that succeeded.
  std::uint64_t pinned_allocations = 0;  // Likewise of cudaHostAlloc and cudaMallocHost.
  std::uint64_t peak_bytes = 0;          // Of device memory.
  std::uint64_t faults = 0;

  // What exists now. At exit, these are the leaks.
  struct Live {
    std::uint64_t allocations = 0;
    std::uint64_t bytes = 0;
    std::uint64_t pinned_allocations = 0;  // Registered ranges included.
    std::uint64_t streams = 0;
    std::uint64_t events = 0;
    std::uint64_t graphs = 0;  // Executable ones included.
    std::uint64_t cublas_handles = 0;
    std::uint64_t nccl_communicators = 0;

    bool operator==(const Live&) const = default;
  };
  Live live;
};

}  // namespace kimi::emulator
