#pragma once

#include "backend/backend.h"
#include "checkpoint/model_spec.h"
#include "checkpoint/model_weights.h"
#include "model/indexer.h"
#include "model/rope.h"
#include "model/step.h"
#include "model/tally.h"

namespace kimi {

// Multi-head latent attention. One object serves every layer.
class Mla {
 public:
  Mla(Backend& backend, const ModelSpec& spec, const Tally& tally);
  Mla(Backend& backend, const DraftSpec& spec, const Tally& tally);

  // The values cached for each token and layer: the latent and one rotated key for all heads.
  static Index CacheWidth(const MlaSpec& spec) { return spec.latent_dim + spec.rope_dim; }

  // Remember() may take up to `remembered_rows`.
  Status Reserve(const StepLimits& limits, Index remembered_rows = 0);

  // Caches the step's rows. `index_cache` is null unless the layer is sparse. Returns the input of
  // the output projection, which is valid until the next call.
  const float* Forward(const MlaWeights& weights, const StepInputs& step, const CacheLayer& cache,
                       const CacheLayer* index_cache, const float* x);

  // The two halves of that, between which the rows' sight may change. The first returns what the
  // queries are projected from.
  const float* Project(const MlaWeights& weights, const BatchRows& batch, const CacheLayer& cache,
                       const float* x);
  const float* Attend(const MlaWeights& weights, const BatchRows& seen, const CacheLayer& cache);

  // Caches rows that have no queries.
  void Remember(const MlaWeights& weights, const BatchRows& batch, const CacheLayer& cache,
                const float* x);

 private:
  void Append(const MlaSpec& spec, const MlaWeights& weights, const BatchRows& batch,
              const CacheLayer& cache);
  Index QueryWidth() const { return spec_.heads * (spec_.nope_dim + spec_.rope_dim); }
  Index ValueWidth() const { return spec_.heads * spec_.value_dim; }

  Backend& backend_;
  const Tally& tally_;
  MlaSpec spec_;
  float epsilon_;  // Of the two inner norms.
  RopeConstants rope_;
  Indexer indexer_;
  Buffer frequencies_;
  Buffer query_latents_;
  Buffer queries_;
  Buffer latents_;
  Buffer values_;
  Buffer gates_;
};

}  // namespace kimi
