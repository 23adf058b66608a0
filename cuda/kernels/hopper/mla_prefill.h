#pragma once

#include "cuda/kernels/mla_prefill.h"

namespace kimi::cuda::hopper {

bool MlaPrefillCovers(const MlaSpec& spec);

// As the portable LaunchMlaPrefill(). `claims` is a counter that is 0 before and after.
void LaunchMlaPrefill(Stream& stream, const MlaAttendArgs& args, const MlaSlab& slab,
                      float2* states, unsigned* claims);

}  // namespace kimi::cuda::hopper
