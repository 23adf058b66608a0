#include "checkpoint/model_weights.h"

namespace kimi {
namespace {

// Calls visit(part, matrix, twin), where `twin` is null or another role's view of that storage.
template <typename Weights, typename Visit>
void Walk(Weights& weights, const Visit& visit) {
  const auto each = [&](Part part, auto&... matrices) {
    ((matrices.empty() ? void() : visit(part, matrices, nullptr)), ...);
  };
  const auto ffn = [&](Part part, auto& w) { each(part, w.gate, w.up, w.down); };
  // Returns whether the two are one, and so have both been visited.
  const auto first_of = [&](Part part, auto& matrix, auto& other) {
    const bool shared = matrix == other;
    if (!matrix.empty()) visit(part, matrix, shared ? &other : nullptr);
    return shared;
  };

  const bool tied = first_of(Part::kEmbedding, weights.embedding, weights.head);
  for (auto& layer : weights.layers) {
    auto& mla = layer.attention;
    each(Part::kNorms, layer.attention_norm, mla.query_norm, mla.latent_norm, layer.ffn_norm);
    each(Part::kAttention, mla.query_down, mla.query_up, mla.latent_down);
    if (!first_of(Part::kAttention, mla.key_up.stored, mla.value_up.stored)) {
      each(Part::kAttention, mla.value_up.stored);
    }
    each(Part::kAttention, mla.output);
    ffn(layer.router.empty() ? Part::kDenseFfn : Part::kSharedExperts, layer.dense);
    each(Part::kRouter, layer.router, layer.router_bias);
    for (auto& expert : layer.experts) ffn(Part::kRoutedExperts, expert);
  }
  each(Part::kNorms, weights.final_norm);
  if (!tied) each(Part::kHead, weights.head);
}

}  // namespace

void ForEachMatrix(const ModelWeights& weights,
                   absl::FunctionRef<void(Part, const Matrix&)> visit) {
  Walk(weights,
       [&](Part part, const Matrix& matrix, const Matrix* /*twin*/) { visit(part, matrix); });
}

std::vector<MatrixSlot> SlotsOf(ModelWeights& weights) {
  std::vector<MatrixSlot> slots;
  Walk(weights, [&](Part /*part*/, Matrix& matrix, Matrix* twin) {
    slots.push_back({&matrix, twin});
  });
  return slots;
}

}  // namespace kimi
