// The config.json of a draft model, in each of its trainers' layouts.
#pragma once

#include <string>
#include <vector>

#include "checkpoint/model_spec.h"
#include "checkpoint/settings.h"
#include "kimi/result.h"

namespace kimi {

struct DraftDescription {
  DraftSpec spec;  // Validated, but as yet without `own_head` and `cache_type`.
  bool norms_taps = false;
  std::vector<std::string> notes;
};

bool IsDraft(const Settings& config);

// Fails unless the draft fits `target`.
Result<DraftDescription> DescribeDraft(const Settings& config, const ModelSpec& target);

}  // namespace kimi
