// Decides how a model will run on a device.
#pragma once

#include <string>
#include <vector>

#include "base/numeric.h"
#include "checkpoint/model_spec.h"
#include "kimi/model.h"
#include "kimi/result.h"

namespace kimi {

struct Machine {
  Index cores;
  Index memory_bytes;  // Available.
  InstructionSet best_instruction_set;

  static Machine Detect();
};

// The caller's options, checked, and with nothing left automatic.
struct Plan {
  ModelSpec spec;  // With the caller's overrides.
  Device device;
  Index gpu = 0;
  std::string gpu_name;
  std::string device_note;
  Precision precision;
  CacheType cache_type;
  InstructionSet instruction_set;
  Index threads;
  Index context;
  Index cache_pages;
  Index step_tokens;
  bool weights_fit;  // In memory. Otherwise they are read from disk as they are used.
  std::vector<std::string> notes;
};

// Whether a GPU is to be tried. Unless the device is kCuda, the host's plan is the fallback.
bool WantsGpu(const ModelOptions& options);

Result<Plan> MakeHostPlan(const ModelSpec& spec, Index weight_bytes, const ModelOptions& options,
                          const Machine& machine);

// The plan for a GPU with memory to spare. It needs no GPU, so bad options never reach one.
Result<Plan> MakeGpuPlan(const ModelSpec& spec, const ModelOptions& options);

// Cuts that plan's cache, as far as `options` leave it open, to the memory that a GPU has left once
// it holds the weights and the scratch for a step. Nothing in the plan grows.
Status FitCacheToGpu(const ModelOptions& options, Index free_bytes, Plan& plan);

}  // namespace kimi
