#pragma once

#include "backend/backend.h"
#include "checkpoint/model_spec.h"
#include "checkpoint/model_weights.h"
#include "model/rope.h"

namespace kimi {

// Multi-head latent attention. One object serves every layer.
class Mla {
 public:
  Mla(Backend& backend, const MlaSpec& spec)
      : backend_(backend), spec_(spec), rope_(ComputeRope(spec)) {}

  // The values cached for each token and layer: the latent and one rotated key for all heads.
  static Index CacheWidth(const MlaSpec& spec) { return spec.latent_dim + spec.rope_dim; }

  Status Reserve(Index max_rows);

  // Caches the batch's rows, and adds attention(x) to `residual`.
  void Forward(const MlaWeights& weights, const BatchRows& batch, const CacheLayer& cache,
               const float* x, float* residual);

 private:
  Backend& backend_;
  MlaSpec spec_;
  RopeConstants rope_;
  Buffer frequencies_;
  Buffer query_latents_;
  Buffer queries_;
  Buffer latents_;
  Buffer values_;
};

}  // namespace kimi
