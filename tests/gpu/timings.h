#pragma once

#include <vector>

#include "cuda/device.h"
#include "gpu/workloads.h"

namespace kimi::gpu_check {

// Measures the card's ceilings, and prints a table of each workload's time against its floor.
// Returns whether all ran. One that the card has no memory for is left out, and says so.
bool PrintTimings(const std::vector<Workload>& workloads, const cuda::Gpu& gpu);

}  // namespace kimi::gpu_check
