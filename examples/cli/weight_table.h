// How a model's weights are stored, part by part.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "json.h"
#include "kimi/tools/inspect.h"

namespace kimi::cli {

// Such as "32.6 B", as model cards write it.
std::string FormatCount(std::uint64_t count);

Json WeightsToJson(const std::vector<tools::WeightGroup>& groups);
void PrintWeights(const std::vector<tools::WeightGroup>& groups);

}  // namespace kimi::cli
