// What a container's settings say about a model, before any tensor is looked at.
#pragma once

#include <string>
#include <vector>

#include "checkpoint/model_spec.h"
#include "checkpoint/settings.h"
#include "kimi/result.h"

namespace kimi {

struct Description {
  std::string name;
  std::string architecture;
  ModelSpec spec;
  bool head_may_be_tied = false;
  std::vector<std::string> notes;
};

// Ends the reading of `settings`: reports its first failure, validates the spec, and gives the spec
// those of `eos_tokens` that are in its vocabulary.
Result<Description> Complete(Description description, std::vector<Index> eos_tokens,
                             const Settings& settings);

}  // namespace kimi
