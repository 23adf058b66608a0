#pragma once

#include <memory>

#include "backend/backend.h"
#include "backend/cuda_module.h"
#include "cuda/tuning.h"
#include "kimi/device.h"

namespace kimi::cuda {

struct BackendOptions {
  int gpu = 0;
  Precision precision = Precision::kFast;
  GpuKernels kernels = GpuKernels::kAuto;
  Tuning tuning;
};

// The backend of one NVIDIA GPU. Every call leaves the thread's current GPU as it was.
Result<std::unique_ptr<Backend>> CreateBackend(const BackendOptions& options);

// CudaModule::connect. A backend is connected at most once.
Result<std::unique_ptr<Communicator>> Connect(Backend& backend, Channel& channel,
                                              const NcclOptions& options);

}  // namespace kimi::cuda
