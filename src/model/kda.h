#pragma once

#include <array>

#include "backend/backend.h"
#include "checkpoint/model_spec.h"
#include "checkpoint/model_weights.h"
#include "model/step.h"

namespace kimi {

// Kimi Delta Attention. One object serves every layer.
class Kda {
 public:
  Kda(Backend& backend, const ModelSpec& spec)
      : backend_(backend), spec_(spec.kda), epsilon_(spec.norm_epsilon) {}

  // The floats of state that one layer keeps for a sequence, whatever its length.
  static Index StateSize(const KdaSpec& spec) { return spec.heads * KdaHeadState(spec); }

  Status Reserve(Index max_rows);

  // Advances the layer's state, which lies at `state_offset` in each sequence's. Returns the input
  // of the output projection, which is valid until the next call.
  const float* Forward(const KdaWeights& weights, const StepInputs& step, Index state_offset,
                       const float* x);

 private:
  Backend& backend_;
  KdaSpec spec_;
  float epsilon_;
  std::array<Buffer, 3> inputs_;
  Buffer decay_latents_;
  Buffer decays_;
  Buffer strengths_;
  Buffer gate_latents_;
  Buffer gates_;
  Buffer outputs_;
};

}  // namespace kimi
