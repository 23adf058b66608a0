#include "checkpoint/model_weights.h"

namespace kimi {

void ForEachMatrix(const ModelWeights& weights,
                   absl::FunctionRef<void(Part, const Matrix&)> visit) {
  const auto each = [&](Part part, const auto&... matrices) {
    ((matrices.empty() ? void() : visit(part, matrices)), ...);
  };
  const auto ffn = [&](Part part, const FfnWeights& w) { each(part, w.gate, w.up, w.down); };

  each(Part::kEmbedding, weights.embedding);
  for (const LayerWeights& layer : weights.layers) {
    const MlaWeights& mla = layer.attention;
    each(Part::kNorms, layer.attention_norm, mla.query_norm, mla.latent_norm, layer.ffn_norm);
    each(Part::kAttention, mla.query_down, mla.query_up, mla.latent_down, mla.key_up.stored);
    if (mla.value_up.stored.data != mla.key_up.stored.data) {
      each(Part::kAttention, mla.value_up.stored);
    }
    each(Part::kAttention, mla.output);
    ffn(layer.router.empty() ? Part::kDenseFfn : Part::kSharedExperts, layer.dense);
    each(Part::kRouter, layer.router, layer.router_bias);
    for (const FfnWeights& expert : layer.experts) ffn(Part::kRoutedExperts, expert);
  }
  each(Part::kNorms, weights.final_norm);
  if (weights.head.data != weights.embedding.data) each(Part::kHead, weights.head);
}

}  // namespace kimi
