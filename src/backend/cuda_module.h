// What libkimi and its private module libkimi-cuda.so agree on.
#pragma once

#include <array>
#include <memory>
#include <string>

#include "backend/backend.h"
#include "backend/communicator.h"
#include "kimi/device.h"

namespace kimi {

struct GpuInfo {
  std::string name;
  Index total_bytes;
  GpuKernels best_kernels;
};

using NcclId = std::array<std::byte, 128>;

struct NcclOptions {
  Grid grid;
  Patience patience;
  // Whether sums and joins go into graphs. NCCL needs all ranks to capture alike, so this is only
  // for ranks that queue the same operations.
  bool in_graphs;
  // Whether small sums go through the peers' memory. If any rank cannot reach it, all fail.
  bool peer_sums = false;
};

// GPUs are numbered as by the CUDA runtime. Every function leaves the thread's current one alone.
struct CudaModule {
  // KIMI_MODULE_ID as the module was compiled. C++ types cross here, so a library with another must
  // use nothing below. It is the first member in every version.
  const char* id;

  // Neither creates a context on a GPU. A card that cannot run the backend is an error.
  Result<int> (*count_gpus)() noexcept;
  Result<GpuInfo> (*describe_gpu)(int gpu) noexcept;

  Result<Index> (*free_bytes)(int gpu) noexcept;
  Result<std::unique_ptr<Backend>> (*create_backend)(int gpu, Precision precision,
                                                     GpuKernels kernels) noexcept;

  // The rest loads NCCL.
  Result<NcclId> (*create_nccl_id)() noexcept;

  // For ranks that have no other way to each other. Waits for all of them.
  Result<std::unique_ptr<Channel>> (*open_channel)(int gpu, const NcclId& id, int rank, int size,
                                                   Patience patience) noexcept;

  // Called by all ranks of `channel`, for backends from create_backend(). The channel carries
  // NCCL's ids, and its failure ends any wait. Both must outlive the result.
  Result<std::unique_ptr<Communicator>> (*connect)(Backend& backend, Channel& channel,
                                                   const NcclOptions& options) noexcept;
};

}  // namespace kimi

// All that the module exports.
extern "C" KIMI_API const kimi::CudaModule* kimi_cuda_module() noexcept;
