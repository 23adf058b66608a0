#pragma once

#include <vector>

#include "cuda/device.h"
#include "gpu/workloads.h"

namespace kimi::gpu_check {

struct Timing {
  double seconds;  // The median.
  double spread;   // Between the quartiles, as a share of that.
  Cost cost;
};

// Of one of a workload's operations, with UsualOptions().
Timing TimeOperation(const Workload& workload);

// A line that warns against the times, unless they are a real GPU's at full size.
const char* TimesCaveat();

// Prints a table of the workloads beside their floors, and then those that have a goal beside that.
// Returns false if any failed; one that is too large for the card is only left out.
bool PrintTimings(const std::vector<Workload>& workloads, const cuda::Gpu& gpu);

}  // namespace kimi::gpu_check
