#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "checkpoint/model_spec.h"
#include "checkpoint/model_weights.h"
#include "model/mla.h"
#include "model/moe.h"
#include "model/step.h"

namespace kimi {

// The language model's forward pass. It keeps nothing from one step to the next but what it writes
// to the cache. All that it is constructed with must outlive it.
class Decoder {
 public:
  Decoder(Backend& backend, const ModelSpec& spec, const ModelWeights& weights,
          const ExpertStore& experts);

  // For each layer, how many values it caches for a token.
  static std::vector<Index> CacheWidths(const ModelSpec& spec);

  Status Reserve(const StepLimits& limits);

  // Evaluates one step and writes the logits that it asks for to the host's memory, in order. Gives
  // up between two layers if `cancelled` is set. Even then, only the cache rows of the step's own
  // positions have been written.
  Status Forward(std::span<const StepSequence> step, std::span<const CacheLayer> cache,
                 float* logits, const std::atomic<bool>& cancelled);

 private:
  void FeedForward(Index layer, float* residual, Index rows);
  void Head(float* residual, Index rows, float* logits);

  Backend& backend_;
  const ModelSpec& spec_;
  const ModelWeights& weights_;
  StepInputs inputs_;
  Mla mla_;
  Moe moe_;
  Buffer residual_;
  Buffer output_residual_;  // The rows of `residual_` that need logits.
  Buffer normed_;
  Buffer logits_;
};

}  // namespace kimi
