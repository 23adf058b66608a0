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

// In bytes.
struct WeightSizes {
  Index stored = 0;   // In their files.
  Index held = 0;     // Once they are loaded,
  Index rounded = 0;  // of which this much was rounded to 8 bits, and so has no file behind it.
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
  Index loading_threads;
  Index context;
  Index cache_pages;
  Index step_tokens;
  Index running_sessions;
  bool reuse_prefixes;
  Index checkpoints;
  Index checkpoint_tokens;  // 0 unless there are checkpoints of recurrent state.
  WeightSizes weights;
  bool weights_fit;  // In memory. Otherwise they are read from disk as they are used.
  std::vector<std::string> notes;

  bool recurrent() const { return spec.kda.heads > 0; }
  Index dense_bits() const { return weights.rounded > 0 ? 8 : 16; }
};

// Whether a GPU is to be tried. Unless the device is kCuda, the host's plan is the fallback.
bool WantsGpu(const ModelOptions& options);

Result<Plan> MakeHostPlan(const ModelSpec& spec, const WeightSizes& weights,
                          const ModelOptions& options, const Machine& machine);

// The plan for a GPU with memory to spare. It needs no GPU, so bad options never reach one.
Result<Plan> MakeGpuPlan(const ModelSpec& spec, const WeightSizes& weights,
                         const ModelOptions& options, const Machine& machine);

// Cuts that plan's cache and checkpoints, as far as `options` leave them open, to the memory that a
// GPU has left once it holds the weights, the first snapshots and the scratch for a step. Nothing
// in the plan grows.
Status FitCacheToGpu(const ModelOptions& options, Index free_bytes, Plan& plan);

}  // namespace kimi
