// What a vision tower's files say of it, before any tensor is looked at.
#pragma once

#include <filesystem>

#include "checkpoint/settings.h"
#include "checkpoint/vision_spec.h"

namespace kimi {

inline constexpr float kProjectorEpsilon = 1e-5F;  // That of every published tower.

struct VisionDescription {
  bool of_k3 = false;  // Whose projector has its norm at the end.
  VisionSpec spec;
  MediaSettings media;
  Index blocks = 0;
  bool layer_norms = true;  // Otherwise the tower's are RMS norms.
  float projector_epsilon = 0;

  bool attention_biases = true;
  bool mlp_biases = true;
  bool patch_bias = true;
};

// Both also read `folder`'s preprocessor_config.json, if it has one.
Result<VisionDescription> DescribeVisionConfig(const Settings& vision_config,
                                               const std::filesystem::path& folder);
Result<VisionDescription> DescribeMmproj(const Settings& keys, const std::filesystem::path& folder);

}  // namespace kimi
