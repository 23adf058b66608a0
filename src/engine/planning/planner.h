#pragma once

#include <absl/functional/function_ref.h>

#include "engine/planning/machine.h"
#include "engine/planning/plan.h"
#include "kimi/model.h"

namespace kimi {

// Goes through the placements that the options allow, the fastest first, and returns the plan of
// the first that fits and that `attempt` accepts. A GPU on which an attempt fails is passed over.
//
// If none fits, the plan is the least demanding one, and says what is short and what would help.
Result<Plan> ChoosePlan(
    const ModelSizes& model, const ModelOptions& options, const Machine& machine,
    absl::FunctionRef<Status(const Plan&)> attempt = [](const Plan&) { return Status(); });

}  // namespace kimi
