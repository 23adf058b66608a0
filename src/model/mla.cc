#include "model/mla.h"

#include "base/errors.h"

namespace kimi {
namespace {

// Moonshot's code builds the two inner norms with this, whatever the config's epsilon is.
constexpr float kLatentNormEpsilon = 1e-6F;

}  // namespace

Status Mla::Reserve(Index max_rows) {
  const auto floats = [&](Index count) {
    return backend_.Allocate(BytesOf<float>(count), "attention activations");
  };
  const Index query_width = spec_.heads * (spec_.nope_dim + spec_.rope_dim);
  KIMI_ASSIGN_OR_RETURN(query_latents_, floats(max_rows * spec_.query_rank));
  KIMI_ASSIGN_OR_RETURN(queries_, floats(max_rows * query_width));
  KIMI_ASSIGN_OR_RETURN(latents_, floats(max_rows * CacheWidth(spec_)));
  KIMI_ASSIGN_OR_RETURN(values_, floats(max_rows * spec_.heads * spec_.value_dim));

  const Index pairs = std::ssize(rope_.frequencies);
  KIMI_ASSIGN_OR_RETURN(frequencies_, floats(pairs));
  backend_.Upload(frequencies_.as<void>(), rope_.frequencies.data(), BytesOf<float>(pairs));
  return {};
}

void Mla::Forward(const MlaWeights& weights, const BatchRows& batch, const CacheLayer& cache,
                  const float* x, float* residual) {
  const Index rows = batch.rows;
  auto* queries = queries_.as<float>();
  auto* latents = latents_.as<float>();
  auto* values = values_.as<float>();

  // The two products of x are neighbours, so that a backend can round it once for both.
  backend_.Linear({weights.latent_down, x, rows, latents});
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
  backend_.MlaAttend({spec_, batch, rope_.softmax_scale, weights.key_up, weights.value_up, queries,
                      cache, values});
  backend_.Linear({weights.output, values, rows, residual, /*accumulate=*/true});
}

}  // namespace kimi
