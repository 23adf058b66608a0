#pragma once

#include "backend/backend.h"
#include "checkpoint/model_spec.h"
#include "checkpoint/model_weights.h"
#include "model/step.h"

namespace kimi {

// Chooses the positions that the rows of a sparse layer attend to. One object serves every layer.
class Indexer {
 public:
  Indexer(Backend& backend, const IndexerSpec& spec) : backend_(backend), spec_(spec) {}

  Status Reserve(const StepLimits& limits);

  // What an indexer shares with its layer's attention.
  struct Activations {
    const float* x;
    const float* query_latents;
    float* queries;  // Attention's own, which are spoilt if the choice is.
    Index query_width;
  };

  // Caches the step's keys, and returns the batch that attention is to run on.
  BatchRows Forward(const IndexerWeights& weights, const StepInputs& step, const CacheLayer& cache,
                    const Activations& activations);

 private:
  Backend& backend_;
  IndexerSpec spec_;
  Buffer keys_;
  Buffer queries_;
  Buffer head_weights_;
  Buffer positions_;
  Buffer table_starts_;
  Buffer slots_;
};

}  // namespace kimi
