// The part of a plan that is about pictures.
#pragma once

#include "backend/vision_pass.h"
#include "checkpoint/vision_tower.h"
#include "kimi/model.h"
#include "media/preparation.h"

namespace kimi {

struct VisionPlan {
  static VisionPlan Of(const VisionTower& tower);

  // Applies the caller's options.
  void Settle(const ModelOptions& options, bool on_gpu);

  VisionWork WorkFor(const GridShape& grid) const;
  Index RowBytes(Index tokens) const { return BytesOf<float>(tokens * spec.output_width); }

  VisionSpec spec;
  Index stored_bytes = 0;  // Of the weights, in their files
  Index placed_bytes = 0;  // and on a GPU.
  MediaSettings media;
  GridBounds largest{};
  Index max_rows = 0;
  bool required = false;  // If so, the weights are read with the rest.
};

// Whether the options insist on a tower. Fails if they contradict each other.
Result<bool> NeedsTower(const ModelOptions& options);

}  // namespace kimi
