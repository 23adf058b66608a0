#include "engine/planning/vision_plan.h"

#include <algorithm>

#include "backend/cpu/cpu_backend.h"
#include "backend/cuda_sizes.h"
#include "backend/cuda_vision_sizes.h"
#include "base/errors.h"

namespace kimi {

VisionPlan VisionPlan::Of(const VisionTower& tower) {
  VisionPlan plan{.spec = tower.spec, .media = tower.media};
  ForEachVisionMatrix(tower.weights, [&](const Matrix& matrix) {
    plan.stored_bytes += matrix.StoredBytes();
    plan.placed_bytes += cuda::PlacedBytes(matrix);
  });
  return plan;
}

void VisionPlan::Settle(const ModelOptions& options, bool on_gpu) {
  if (options.image_tokens > 0) {
    const auto most = static_cast<std::size_t>(
        CeilDiv(std::max(media.image_limit, media.frame_limit), kMergedPatches));
    const Index patches = static_cast<Index>(std::min(options.image_tokens, most)) * kMergedPatches;
    media.image_limit = std::min(media.image_limit, patches);
    media.frame_limit = std::min(media.frame_limit, patches);
  }
  largest = BoundGrids(media);
  max_rows = on_gpu ? cuda::kVisionRows : cpu::kVisionRows;
  required = options.vision == Vision::kOn;
}

VisionWork VisionPlan::WorkFor(const GridShape& grid) const {
  return {spec, grid, std::min(max_rows, grid.patches())};
}

Result<bool> NeedsTower(const ModelOptions& options) {
  const char* detail = !options.mmproj.empty()    ? "an mmproj"
                       : options.image_tokens > 0 ? "image_tokens"
                                                  : nullptr;
  if (options.vision == Vision::kOff && detail != nullptr) {
    return InvalidArgument("vision is off, so {} cannot apply", detail);
  }
  return options.vision == Vision::kOn || detail != nullptr;
}

}  // namespace kimi
