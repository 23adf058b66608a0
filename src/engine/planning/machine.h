// What there is to run a model on.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "base/numa.h"
#include "kimi/device.h"

namespace kimi {

struct GpuOffer {
  Index index;
  Status usable;  // Unless it is, the rest is empty.
  std::string name;
  Index total_bytes = 0;
  std::function<Result<Index>()> free_bytes;    // Creates a context on the GPU.
  GpuKernels best_kernels = GpuKernels::kAuto;  // Unknown of a GPU that is only planned for.
};

struct Machine {
  Index cores;
  Index memory_bytes;  // Available.
  InstructionSet best_instruction_set;
  std::vector<NumaNode> nodes;
  std::function<Result<std::vector<GpuOffer>>()> find_gpus;  // Finds at least one, or fails.

  // From a number on.
  std::vector<GpuOffer> UsableGpus(Index first = 0) const;

  // Does not yet load the CUDA module.
  static Machine Detect();
};

// For one of this machine's GPUs.
Result<std::unique_ptr<Backend>> CreateGpuBackend(Index gpu, Precision precision,
                                                  GpuKernels kernels);

}  // namespace kimi
