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

  const auto scorer = [&](auto& w) { each(Part::kNorms, w.norm, w.projection); };
  const auto mla = [&](auto& w, Part norms, Part matrices) {
    each(norms, w.query_norm, w.latent_norm, w.indexer.key_norm, w.indexer.key_bias);
    each(matrices, w.query_down, w.query_up, w.latent_down);
    if (!first_of(matrices, w.key_up.stored, w.value_up.stored)) {
      each(matrices, w.value_up.stored);
    }
    each(matrices, w.gate, w.output);
    each(Part::kIndexer, w.indexer.query, w.indexer.key, w.indexer.head_weights);
  };
  const auto kda = [&](auto& w) {
    for (auto& input : w.inputs) each(Part::kKda, input);
    each(Part::kKda, w.decay_down, w.decay_up, w.strength, w.gate_down, w.gate_up, w.output);
    for (auto& convolution : w.vectors.convolutions) each(Part::kNorms, convolution);
    each(Part::kNorms, w.vectors.decay_bias, w.vectors.rates, w.vectors.norm);
  };

  const bool tied = first_of(Part::kEmbedding, weights.embedding, weights.head);
  for (auto& layer : weights.layers) {
    scorer(layer.attention_scorer);
    scorer(layer.ffn_scorer);
    each(Part::kNorms, layer.attention_norm, layer.ffn_norm, layer.routed.norm);
    mla(layer.attention, Part::kNorms, Part::kAttention);
    kda(layer.kda);
    ffn(layer.router.empty() ? Part::kDenseFfn : Part::kSharedExperts, layer.dense);
    each(Part::kRouter, layer.router, layer.router_bias);
    each(Part::kRoutedProjections, layer.routed.down, layer.routed.up);
    for (auto& expert : layer.experts) ffn(Part::kRoutedExperts, expert);
  }
  scorer(weights.final_scorer);
  each(Part::kNorms, weights.final_norm);
  if (!tied) each(Part::kHead, weights.head);

  auto& draft = weights.draft;
  for (auto& tap : draft.taps) {
    each(Part::kDraft, tap.norm);
    each(Part::kDraftTaps, tap.projection);
  }
  for (auto& layer : draft.layers) {
    auto& gqa = layer.gqa;
    each(Part::kDraft, layer.attention_norm, layer.ffn_norm);
    each(Part::kDraft, gqa.query, gqa.key, gqa.value, gqa.query_norm, gqa.key_norm, gqa.output);
    mla(layer.mla, Part::kDraft, Part::kDraft);
    ffn(Part::kDraft, layer.ffn);
  }
  each(Part::kDraft, draft.context_norm, draft.final_norm, draft.head, draft.markov_up);
}

}  // namespace

void ForEachMatrix(const ModelWeights& weights,
                   absl::FunctionRef<void(Part, const Matrix&)> visit) {
  Walk(weights,
       [&](Part part, const Matrix& matrix, const Matrix* /*twin*/) { visit(part, matrix); });
}

std::vector<MatrixSlot> SlotsOf(ModelWeights& weights) {
  std::vector<MatrixSlot> slots;
  Walk(weights, [&](Part part, Matrix& matrix, Matrix* twin) {
    slots.push_back({part, &matrix, twin});
  });
  return slots;
}

}  // namespace kimi
