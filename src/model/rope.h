// Rotary position embeddings, with or without YaRN.
#pragma once

#include <vector>

#include "checkpoint/model_spec.h"

namespace kimi {

struct RopeConstants {
  std::vector<float> frequencies;  // Radians a position, for each pair; 0 if nothing rotates.
  float magnitude;                 // Multiplies the cosine and the sine.
  float softmax_scale;             // Multiplies whole attention scores.
};

// `extra_gain` multiplies the magnitude.
RopeConstants ComputeRope(const MlaSpec& spec, float extra_gain = 1);

}  // namespace kimi
