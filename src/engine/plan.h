// Decides how a model will run, before anything is allocated.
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

Result<Plan> MakePlan(const ModelSpec& spec, Index weight_bytes, const ModelOptions& options,
                      const Machine& machine);

}  // namespace kimi
