#include "checkpoint/weight_source.h"

#include <algorithm>
#include <charconv>

#include "base/errors.h"

namespace kimi {
namespace {

Shape Squeezed(Shape shape) {
  shape.erase(std::remove(shape.begin(), shape.end(), 1), shape.end());
  return shape;
}

}  // namespace

Result<ModelWeights> WeightSource::Bind(const ModelSpec& spec, bool head_may_be_tied,
                                        std::vector<std::string>& notes) {
  ModelWeights w;
  KIMI_ASSIGN_OR_RETURN(w.embedding, Linear(names_.embedding, spec.vocab_size, spec.hidden_size));
  for (Index index = 0; index < std::ssize(spec.layers); ++index) {
    KIMI_ASSIGN_OR_RETURN(w.layers.emplace_back(), Layer(index, spec));
  }
  KIMI_ASSIGN_OR_RETURN(w.final_scorer, Scorer(names_.final_mix, spec));
  KIMI_ASSIGN_OR_RETURN(w.final_norm, Norm(names_.final_norm, spec.hidden_size));
  if (head_may_be_tied && !HasModule(names_.head)) {
    w.head = w.embedding;
  } else {
    KIMI_ASSIGN_OR_RETURN(w.head, Linear(names_.head, spec.vocab_size, spec.hidden_size));
  }
  KIMI_RETURN_IF_ERROR(CheckLeftovers(std::ssize(spec.layers), notes));
  return w;
}

Status WeightSource::BindLatentUp(const std::string& layer, const MlaSpec& spec,
                                  MlaWeights& weights) {
  const Index stride = spec.nope_dim + spec.value_dim;
  KIMI_ASSIGN_OR_RETURN(const Matrix both, Linear(Join(layer, names_.latent_up),
                                                  spec.heads * stride, spec.latent_dim));
  weights.key_up = {.stored = both, .head_stride = stride, .head_rows = spec.nope_dim};
  weights.value_up = {.stored = both,
                      .first_row = spec.nope_dim,
                      .head_stride = stride,
                      .head_rows = spec.value_dim};
  return {};
}

Result<FfnWeights> WeightSource::Ffn(const std::string& prefix, const FfnNames& names, Index width,
                                     Index hidden) {
  FfnWeights w;
  KIMI_ASSIGN_OR_RETURN(w.gate, Linear(Join(prefix, names.gate), width, hidden));
  KIMI_ASSIGN_OR_RETURN(w.up, Linear(Join(prefix, names.up), width, hidden));
  KIMI_ASSIGN_OR_RETURN(w.down, Linear(Join(prefix, names.down), hidden, width));
  return w;
}

Result<Matrix> WeightSource::Vector(const std::string& tensor, const Shape& shape) {
  const Tensor* found = table_.Find(tensor);
  const bool fits = found != nullptr && Squeezed(found->shape) == Squeezed(shape);
  KIMI_ASSIGN_OR_RETURN(
      const Matrix values,
      table_.TakeMatrix(tensor, fits && !found->shape.empty() ? found->shape : shape));
  if (IsFloat(values.encoding)) {
    return MakeMatrix(values.encoding, 1, values.rows * values.cols, values.data);
  }
  return Unsupported("{} has type {}, but norms and biases must be F32, F16 or BF16",
                     table_.Where(tensor), table_.Find(tensor)->type->name);
}

Result<Matrix> WeightSource::Norm(const std::string& module, Index size) {
  return Vector(module + ".weight", {size});
}

Result<DepthScorer> WeightSource::Scorer(const std::string& mix, const ModelSpec& spec) {
  DepthScorer w;
  if (spec.residual_block == 0) return w;
  if (!names_.scorer.norm.empty()) {
    KIMI_ASSIGN_OR_RETURN(w.norm, Norm(Join(mix, names_.scorer.norm), spec.hidden_size));
  }
  KIMI_ASSIGN_OR_RETURN(w.projection, Norm(Join(mix, names_.scorer.projection), spec.hidden_size));
  return w;
}

Result<MlaWeights> WeightSource::Attention(const std::string& layer, const MlaSpec& spec,
                                           Index hidden) {
  const auto in = [&](std::string_view name) { return Join(layer, name); };
  const Index queries = spec.heads * (spec.nope_dim + spec.rope_dim);
  MlaWeights w;
  if (spec.query_rank == 0) {
    KIMI_ASSIGN_OR_RETURN(w.query_up, Linear(in(names_.query), queries, hidden));
  } else {
    KIMI_ASSIGN_OR_RETURN(w.query_down, Linear(in(names_.query_down), spec.query_rank, hidden));
    KIMI_ASSIGN_OR_RETURN(w.query_norm, Norm(in(names_.query_norm), spec.query_rank));
    KIMI_ASSIGN_OR_RETURN(w.query_up, Linear(in(names_.query_up), queries, spec.query_rank));
  }
  KIMI_ASSIGN_OR_RETURN(w.latent_down,
                        Linear(in(names_.latent_down), spec.latent_dim + spec.rope_dim, hidden));
  KIMI_ASSIGN_OR_RETURN(w.latent_norm, Norm(in(names_.latent_norm), spec.latent_dim));
  KIMI_RETURN_IF_ERROR(BindLatentUp(layer, spec, w));
  const Index values = spec.heads * spec.value_dim;
  if (spec.gated) {
    KIMI_ASSIGN_OR_RETURN(w.gate, Linear(in(names_.attention_gate), values, hidden));
  }
  KIMI_ASSIGN_OR_RETURN(w.output, Linear(in(names_.attention_output), hidden, values));
  return w;
}

Result<IndexerWeights> WeightSource::Indexer(const std::string& layer, const ModelSpec& spec) {
  const auto in = [&](std::string_view name) { return Join(layer, name); };
  const IndexerNames& names = names_.indexer;
  const Index heads = spec.indexer.heads;
  const Index size = spec.indexer.head_dim;
  IndexerWeights w;
  KIMI_ASSIGN_OR_RETURN(w.query, Linear(in(names.query), heads * size, spec.mla.query_rank));
  KIMI_ASSIGN_OR_RETURN(w.key, Linear(in(names.key), size, spec.hidden_size));
  KIMI_ASSIGN_OR_RETURN(w.key_norm, Norm(in(names.key_norm), size));
  KIMI_ASSIGN_OR_RETURN(w.key_bias, Vector(in(names.key_norm) + ".bias", {size}));
  KIMI_ASSIGN_OR_RETURN(w.head_weights, Linear(in(names.head_weights), heads, spec.hidden_size));
  return w;
}

Result<KdaWeights> WeightSource::Kda(const std::string& layer, const KdaSpec& spec, Index hidden) {
  const auto in = [&](std::string_view name) { return Join(layer, name); };
  const KdaNames& names = names_.kda;
  KdaWeights w;
  if (!names.fused_inputs.empty() && HasModule(in(names.fused_inputs))) {
    KIMI_ASSIGN_OR_RETURN(const Matrix all,
                          Linear(in(names.fused_inputs), 3 * spec.width(), hidden));
    for (Index i = 0; i < 3; ++i) w.inputs[i] = all.Rows(i * spec.width(), spec.width());
  } else {
    for (Index i = 0; i < 3; ++i) {
      KIMI_ASSIGN_OR_RETURN(w.inputs[i], Linear(in(names.inputs[i]), spec.width(), hidden));
    }
  }
  KIMI_ASSIGN_OR_RETURN(w.decay_down, Linear(in(names.decay_down), spec.head_dim, hidden));
  KIMI_ASSIGN_OR_RETURN(w.decay_up, Linear(in(names.decay_up), spec.width(), spec.head_dim));
  KIMI_ASSIGN_OR_RETURN(w.strength, Linear(in(names.strength), spec.heads, hidden));
  if (spec.full_rank_gate) {
    KIMI_ASSIGN_OR_RETURN(w.gate_up, Linear(in(names.gate), spec.width(), hidden));
  } else {
    KIMI_ASSIGN_OR_RETURN(w.gate_down, Linear(in(names.gate_down), spec.head_dim, hidden));
    KIMI_ASSIGN_OR_RETURN(w.gate_up, Linear(in(names.gate_up), spec.width(), spec.head_dim));
  }
  KIMI_ASSIGN_OR_RETURN(w.vectors, VectorsOfKda(layer, spec));
  KIMI_ASSIGN_OR_RETURN(w.output, Linear(in(names_.attention_output), hidden, spec.width()));
  return w;
}

Result<KdaVectors> WeightSource::VectorsOfKda(const std::string& layer, const KdaSpec& spec) {
  const KdaNames& names = names_.kda;
  const auto by_head = [&](const std::string& tensor, const Shape& shape) -> Result<Matrix> {
    KIMI_ASSIGN_OR_RETURN(const Matrix all, Vector(tensor, shape));
    return MakeMatrix(all.encoding, spec.heads, all.cols / spec.heads, all.data);
  };
  KdaVectors w{.rates_are_logs = names.rates_are_logs};
  for (std::size_t i = 0; i < w.convolutions.size(); ++i) {
    KIMI_ASSIGN_OR_RETURN(w.convolutions[i], by_head(Join(layer, names.convolutions[i]) + ".weight",
                                                     {spec.width(), 1, spec.taps}));
  }
  KIMI_ASSIGN_OR_RETURN(w.decay_bias, by_head(Join(layer, names.decay_bias), {spec.width()}));
  KIMI_ASSIGN_OR_RETURN(w.norm, Norm(Join(layer, names.norm), spec.head_dim));

  // K3 pads its rates, which are one for each head all the same, to the size of a head.
  const std::string rates = Join(layer, names.rates);
  const Tensor* stored = table_.Find(rates);
  const bool padded = stored != nullptr && stored->shape == Shape{spec.head_dim};
  KIMI_ASSIGN_OR_RETURN(const Matrix all,
                        Vector(rates, {std::max(spec.heads, padded ? spec.head_dim : 0)}));
  w.rates = MakeMatrix(all.encoding, 1, spec.heads, all.data);
  return w;
}

Status WeightSource::BindMoe(const std::string& moe, const ModelSpec& spec, LayerWeights& w) {
  const auto in = [&](std::string_view name) { return Join(moe, name); };
  const Index hidden = spec.hidden_size;
  KIMI_ASSIGN_OR_RETURN(w.router, Linear(in(names_.router), spec.moe.experts, hidden));
  KIMI_ASSIGN_OR_RETURN(w.router_bias, Vector(in(names_.router_bias), {spec.moe.experts}));
  if (const Index latent = spec.moe.latent_dim; latent > 0) {
    KIMI_ASSIGN_OR_RETURN(w.routed.down, Linear(in(names_.routed_down), latent, hidden));
    KIMI_ASSIGN_OR_RETURN(w.routed.up, Linear(in(names_.routed_up), hidden, latent));
    if (spec.moe.latent_norm) {
      KIMI_ASSIGN_OR_RETURN(w.routed.norm, Norm(in(names_.routed_norm), latent));
    }
  }
  KIMI_ASSIGN_OR_RETURN(w.experts, Experts(moe, spec));
  if (spec.moe.shared_width > 0) {
    KIMI_ASSIGN_OR_RETURN(w.dense, Ffn(moe, names_.shared, spec.moe.shared_width, hidden));
  }
  return {};
}

Result<LayerWeights> WeightSource::Layer(Index index, const ModelSpec& spec) {
  const std::string layer = fmt::format("{}{}.", names_.layers, index);
  const Index hidden = spec.hidden_size;
  const auto [moe, mixer] = spec.layers[index];
  LayerWeights w;
  KIMI_ASSIGN_OR_RETURN(w.attention_scorer, Scorer(Join(layer, names_.attention_mix), spec));
  KIMI_ASSIGN_OR_RETURN(w.attention_norm, Norm(Join(layer, names_.attention_norm), hidden));
  if (mixer == Mixer::kKda) {
    KIMI_ASSIGN_OR_RETURN(w.kda, Kda(layer, spec.kda, hidden));
  } else {
    KIMI_ASSIGN_OR_RETURN(w.attention, Attention(layer, spec.mla, hidden));
  }
  if (mixer == Mixer::kSparseMla) {
    KIMI_ASSIGN_OR_RETURN(w.attention.indexer, Indexer(layer, spec));
  }
  KIMI_ASSIGN_OR_RETURN(w.ffn_scorer, Scorer(Join(layer, names_.ffn_mix), spec));
  KIMI_ASSIGN_OR_RETURN(w.ffn_norm, Norm(Join(layer, names_.ffn_norm), hidden));
  if (moe) {
    KIMI_RETURN_IF_ERROR(BindMoe(Join(layer, names_.moe), spec, w));
  } else {
    KIMI_ASSIGN_OR_RETURN(w.dense, Ffn(layer, names_.dense, spec.dense_width, hidden));
  }
  return w;
}

Status WeightSource::CheckLeftovers(Index layers, std::vector<std::string>& notes) const {
  const std::string* unexplained = nullptr;  // The first by name, so that the message is stable.
  bool has_further_layers = false;
  for (const auto& [name, tensor] : table_.tensors()) {
    if (tensor.used || IsSurplus(name)) continue;
    Index layer = 0;
    if (name.starts_with(names_.layers)) {
      std::from_chars(name.data() + names_.layers.size(), name.data() + name.size(), layer);
    }
    if (layer >= layers) {
      has_further_layers = true;
    } else if (unexplained == nullptr || name < *unexplained) {
      unexplained = &name;
    }
  }
  if (unexplained != nullptr) {
    return Unsupported(
        "{} has no place in the model that the settings describe; either they lack the key of a "
        "feature, or it is a bias, permutation or scale, of which libkimi applies none beyond "
        "those of the module's format",
        table_.Where(*unexplained));
  }
  if (has_further_layers) {
    notes.push_back(fmt::format("Tensors beyond the model's {} layers are ignored.", layers));
  }
  return {};
}

}  // namespace kimi
