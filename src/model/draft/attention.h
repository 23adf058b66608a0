#pragma once

#include <memory>

#include "backend/backend.h"
#include "checkpoint/model_weights.h"
#include "model/step.h"

namespace kimi {

// The attention of a draft, which is MLA or GQA. One object serves every layer.
class DraftAttention {
 public:
  // What the rows of a block see: up to their positions in `batch`, and with `first_positions`
  // nothing before those.
  struct Sight {
    BatchRows batch;
    const std::int32_t* first_positions;
  };

  static std::unique_ptr<DraftAttention> Create(Backend& backend, const DraftSpec& spec);
  static CacheLayer CacheLayerOf(const DraftSpec& spec);
  virtual ~DraftAttention() = default;

  virtual Status Reserve(Index context_rows, Index block_rows) = 0;

  // Caches the keys and values of rows of the context.
  virtual void Remember(const DraftLayerWeights& weights, const BatchRows& batch,
                        const CacheLayer& cache, const float* x) = 0;

  // Caches those of blocks, and attends. Returns the output projection, to be queued into `out`.
  virtual LinearArgs Attend(const DraftLayerWeights& weights, const BatchRows& batch,
                            const Sight& sight, const CacheLayer& cache, const float* x) = 0;
};

}  // namespace kimi
