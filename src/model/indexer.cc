#include "model/indexer.h"

#include <limits>

#include "base/errors.h"

namespace kimi {

Status Indexer::Reserve(const StepLimits& limits) {
  if (spec_.heads == 0) return {};
  static_assert(sizeof(float) == sizeof(std::int32_t));
  const auto rows_of = [&](Index width) {
    return backend_.Allocate(BytesOf<float>(limits.rows * width), "the indexer's activations");
  };
  KIMI_ASSIGN_OR_RETURN(keys_, rows_of(spec_.head_dim));
  if (limits.context <= spec_.top_k) return {};

  if (const Index most = std::numeric_limits<std::int32_t>::max() / spec_.top_k;
      limits.rows > most) {
    return InvalidArgument(
        "a step of {} tokens that each attend to {} chosen positions is too long; use at most {}",
        limits.rows, spec_.top_k, most);
  }
  KIMI_ASSIGN_OR_RETURN(queries_, rows_of(spec_.heads * spec_.head_dim));
  KIMI_ASSIGN_OR_RETURN(head_weights_, rows_of(spec_.heads));
  KIMI_ASSIGN_OR_RETURN(positions_, rows_of(1));
  KIMI_ASSIGN_OR_RETURN(table_starts_, rows_of(1));
  KIMI_ASSIGN_OR_RETURN(slots_, rows_of(spec_.top_k));
  return {};
}

BatchRows Indexer::Forward(const IndexerWeights& weights, const StepInputs& step,
                           const CacheLayer& cache, const Activations& activations) {
  const BatchRows batch = step.batch();
  auto* keys = keys_.as<float>();
  backend_.Linear({weights.key, activations.x, batch.rows, keys});
  backend_.IndexAppend(
      {batch, weights.key_norm, weights.key_bias, spec_.norm_epsilon, keys, cache});
  if (step.longest_sequence() <= spec_.top_k) return batch;

  auto* queries = queries_.as<float>();
  auto* head_weights = head_weights_.as<float>();
  const Selection selection{positions_.as<std::int32_t>(), table_starts_.as<std::int32_t>(),
                            slots_.as<std::int32_t>()};
  backend_.Linear({weights.head_weights, activations.x, batch.rows, head_weights});
  backend_.Linear({weights.query, activations.query_latents, batch.rows, queries});
  backend_.SelectPositions({spec_, batch, queries, head_weights, cache, selection,
                            activations.queries, activations.query_width});
  return selection.Batch(batch.rows);
}

}  // namespace kimi
