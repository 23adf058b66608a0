#include "model/mla.h"

#include "base/errors.h"

namespace kimi {
namespace {

// Moonshot's code builds the two inner norms with this, whatever the config's epsilon is.
constexpr float kLatentNormEpsilon = 1e-6F;

}  // namespace

Mla::Mla(Backend& backend, const ModelSpec& spec, const Tally& tally)
    : backend_(backend),
      tally_(tally),
      spec_(spec.mla),
      epsilon_(kLatentNormEpsilon),
      rope_(ComputeRope(spec.mla)),
      indexer_(backend, spec.indexer) {}

Mla::Mla(Backend& backend, const DraftSpec& spec, const Tally& tally)
    : backend_(backend),
      tally_(tally),
      spec_(spec.mla),
      epsilon_(spec.norm_epsilon),
      rope_(ComputeRope(spec.mla, spec.rope_gain)),
      indexer_(backend, {}) {}

Status Mla::Reserve(const StepLimits& limits, Index remembered_rows) {
  const auto floats = [&](Index count) {
    return backend_.Allocate(BytesOf<float>(count), "attention activations");
  };
  KIMI_ASSIGN_OR_RETURN(query_latents_, floats(limits.rows * spec_.query_rank));
  KIMI_ASSIGN_OR_RETURN(queries_, floats(limits.rows * QueryWidth()));
  KIMI_ASSIGN_OR_RETURN(latents_,
                        floats(std::max(limits.rows, remembered_rows) * CacheWidth(spec_)));
  KIMI_ASSIGN_OR_RETURN(values_, floats(limits.rows * ValueWidth()));
  if (spec_.gated) {
    KIMI_ASSIGN_OR_RETURN(gates_, floats(limits.rows * ValueWidth()));
  }

  const Index pairs = std::ssize(rope_.frequencies);
  KIMI_ASSIGN_OR_RETURN(frequencies_, floats(pairs));
  backend_.Upload(frequencies_.as<void>(), rope_.frequencies.data(), BytesOf<float>(pairs));
  return indexer_.Reserve(limits);
}

const float* Mla::Forward(const MlaWeights& weights, const StepInputs& step,
                          const CacheLayer& cache, const CacheLayer* index_cache, const float* x) {
  const float* query_input = Project(weights, step.batch(), cache, x);
  if (index_cache == nullptr) return Attend(weights, step.batch(), cache);
  const BatchRows chosen = indexer_.Forward(weights.indexer, step, *index_cache,
                                            {x, query_input, queries_.as<float>(), QueryWidth()});
  return Attend(weights, chosen, cache);
}

const float* Mla::Project(const MlaWeights& weights, const BatchRows& batch,
                          const CacheLayer& cache, const float* x) {
  const Index rows = batch.rows;

  // The products of x are neighbours, so that a backend can round it once for all.
  backend_.Linear({weights.latent_down, x, rows, latents_.as<float>()});
  if (spec_.gated) backend_.Linear({weights.gate, x, rows, gates_.as<float>()});
  const float* query_input = x;
  if (spec_.query_rank > 0) {
    auto* compressed = query_latents_.as<float>();
    backend_.Linear({weights.query_down, x, rows, compressed});
    backend_.RmsNorm({weights.query_norm, epsilon_, compressed, rows, compressed});
    tally_.Add(Input::kQueryLatent, compressed, rows);
    query_input = compressed;
  }
  backend_.Linear({weights.query_up, query_input, rows, queries_.as<float>()});
  Append(spec_, weights, batch, cache);
  return query_input;
}

const float* Mla::Attend(const MlaWeights& weights, const BatchRows& seen,
                         const CacheLayer& cache) {
  auto* values = values_.as<float>();
  tally_.MlaAttend({spec_, seen, rope_.softmax_scale, weights.key_up, weights.value_up,
                    queries_.as<float>(), cache, values});
  if (spec_.gated) backend_.Gate({gates_.as<float>(), ValueWidth(), seen.rows, values});
  return values;
}

void Mla::Remember(const MlaWeights& weights, const BatchRows& batch, const CacheLayer& cache,
                   const float* x) {
  backend_.Linear({weights.latent_down, x, batch.rows, latents_.as<float>()});
  MlaSpec without_queries = spec_;
  without_queries.heads = 0;
  Append(without_queries, weights, batch, cache);
}

void Mla::Append(const MlaSpec& spec, const MlaWeights& weights, const BatchRows& batch,
                 const CacheLayer& cache) {
  const Rotation rotation{frequencies_.as<float>(), rope_.magnitude};
  backend_.MlaAppend({spec, batch, rotation, weights.latent_norm, epsilon_, queries_.as<float>(),
                      latents_.as<float>(), cache});
}

}  // namespace kimi
