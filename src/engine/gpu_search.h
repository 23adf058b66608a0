// Finds a GPU for a model by trying it on one after another.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "backend/cuda_module.h"

namespace kimi {

// A GPU that can run the CUDA backend.
struct UsableGpu {
  const CudaModule& module;
  int index;
  std::string name;

  Result<Index> FreeBytes() const { return module.free_bytes(index); }
  Result<std::unique_ptr<Backend>> CreateBackend(Precision precision) const {
    return module.create_backend(index, precision);
  }
};

// Calls `attempt` on each usable GPU, or on `only` that one, until it succeeds. A GPU with less
// memory in all than `weight_bytes` is left untouched.
//
// Returns what was wrong with each GPU that was passed over, if any. If all were, that is the
// error.
Result<std::string> SearchGpus(std::optional<std::size_t> only, Index weight_bytes,
                               absl::FunctionRef<Status(const UsableGpu&)> attempt);

}  // namespace kimi
