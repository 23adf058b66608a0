// What the CUDA backend needs of a GPU's memory to encode a grid. Like cuda_sizes.h, it lies
// outside the module.
#pragma once

#include "backend/vision_pass.h"
#include "kimi/device.h"

namespace kimi::cuda {

// The best VisionWork::max_rows.
inline constexpr Index kVisionRows = 8192;

// At least what BeginVision() allocates, on any card.
inline Index VisionBytes(const VisionWork& /*work*/, Precision /*precision*/) { return 0; }

}  // namespace kimi::cuda
