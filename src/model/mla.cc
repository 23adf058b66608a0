#include "model/mla.h"

#include "base/errors.h"

namespace kimi {
namespace {

// Moonshot's code builds the two inner norms with this, whatever the config's epsilon is.
constexpr float kLatentNormEpsilon = 1e-6F;

}  // namespace

Status Mla::Reserve(const StepLimits& limits) {
  const auto floats = [&](Index count) {
    return backend_.Allocate(BytesOf<float>(count), "attention activations");
  };
  KIMI_ASSIGN_OR_RETURN(query_latents_, floats(limits.rows * spec_.query_rank));
  KIMI_ASSIGN_OR_RETURN(queries_, floats(limits.rows * QueryWidth()));
  KIMI_ASSIGN_OR_RETURN(latents_, floats(limits.rows * CacheWidth(spec_)));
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
  BatchRows batch = step.batch();
  const Index rows = batch.rows;
  auto* queries = queries_.as<float>();
  auto* latents = latents_.as<float>();
  auto* values = values_.as<float>();

  // The products of x are neighbours, so that a backend can round it once for all.
  backend_.Linear({weights.latent_down, x, rows, latents});
  if (spec_.gated) backend_.Linear({weights.gate, x, rows, gates_.as<float>()});
  const float* query_input = x;
  if (spec_.query_rank > 0) {
    auto* compressed = query_latents_.as<float>();
    backend_.Linear({weights.query_down, x, rows, compressed});
    backend_.RmsNorm({weights.query_norm, kLatentNormEpsilon, compressed, rows, compressed});
    query_input = compressed;
  }
  backend_.Linear({weights.query_up, query_input, rows, queries});

  const Rotation rotation{frequencies_.as<float>(), rope_.magnitude};
  backend_.MlaAppend(
      {spec_, batch, rotation, weights.latent_norm, kLatentNormEpsilon, queries, latents, cache});
  if (index_cache != nullptr) {
    batch = indexer_.Forward(weights.indexer, step, *index_cache,
                             {x, query_input, queries, QueryWidth()});
  }
  backend_.MlaAttend({spec_, batch, rope_.softmax_scale, weights.key_up, weights.value_up, queries,
                      cache, values});
  if (spec_.gated) backend_.Gate({gates_.as<float>(), ValueWidth(), rows, values});
  return values;
}

}  // namespace kimi
