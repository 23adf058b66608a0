// What libkimi and its private module libkimi-cuda.so agree on.
#pragma once

#include <memory>
#include <string>

#include "backend/backend.h"
#include "kimi/device.h"

namespace kimi {

struct GpuInfo {
  std::string name;
  Index total_bytes;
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
  Result<std::unique_ptr<Backend>> (*create_backend)(int gpu, Precision precision) noexcept;
};

}  // namespace kimi

// All that the module exports.
extern "C" KIMI_API const kimi::CudaModule* kimi_cuda_module() noexcept;
