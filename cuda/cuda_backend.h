#pragma once

#include <memory>

#include "backend/backend.h"
#include "kimi/device.h"

namespace kimi::cuda {

struct BackendOptions {
  int gpu = 0;
  Precision precision = Precision::kFast;
};

// The backend of one NVIDIA GPU. Every call leaves the thread's current GPU as it was.
Result<std::unique_ptr<Backend>> CreateBackend(const BackendOptions& options);

}  // namespace kimi::cuda
