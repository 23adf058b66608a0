// Words for a plan that does not fit.
#pragma once

#include <string>

#include "engine/planning/fitting.h"
#include "engine/planning/machine.h"

namespace kimi {

// Both numbers, as "the model needs at least 5 GiB of memory with ..., but ...".
std::string DescribeShortage(const Plan& plan, const Rooms& rooms);

// "It would fit with ...": each change that would do by itself.
std::string DescribeRemedies(const ModelSizes& model, const ModelOptions& options,
                             const Machine& machine, const Plan& plan, const Rooms& rooms);

}  // namespace kimi
