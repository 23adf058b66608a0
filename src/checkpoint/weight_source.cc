#include "checkpoint/weight_source.h"

#include <charconv>

#include "base/errors.h"

namespace kimi {

Result<ModelWeights> WeightSource::Bind(const ModelSpec& spec, bool head_may_be_tied,
                                        std::vector<std::string>& notes) {
  ModelWeights w;
  KIMI_ASSIGN_OR_RETURN(w.embedding, Linear(names_.embedding, spec.vocab_size, spec.hidden_size));
  for (Index index = 0; index < std::ssize(spec.layers); ++index) {
    KIMI_ASSIGN_OR_RETURN(w.layers.emplace_back(), Layer(index, spec));
  }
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

Result<Matrix> WeightSource::Vector(const std::string& tensor, Index size) {
  KIMI_ASSIGN_OR_RETURN(const Matrix vector, table_.TakeMatrix(tensor, {size}));
  if (IsFloat(vector.encoding)) return vector;
  return Unsupported("{} has type {}, but norms and biases must be F32, F16 or BF16",
                     table_.Where(tensor), table_.Find(tensor)->type->name);
}

Result<Matrix> WeightSource::Norm(const std::string& module, Index size) {
  return Vector(module + ".weight", size);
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
  KIMI_ASSIGN_OR_RETURN(w.output,
                        Linear(in(names_.attention_output), hidden, spec.heads * spec.value_dim));
  return w;
}

Result<LayerWeights> WeightSource::Layer(Index index, const ModelSpec& spec) {
  const std::string layer = fmt::format("{}{}.", names_.layers, index);
  const Index hidden = spec.hidden_size;
  LayerWeights w;
  KIMI_ASSIGN_OR_RETURN(w.attention_norm, Norm(Join(layer, names_.attention_norm), hidden));
  KIMI_ASSIGN_OR_RETURN(w.attention, Attention(layer, spec.mla, hidden));
  KIMI_ASSIGN_OR_RETURN(w.ffn_norm, Norm(Join(layer, names_.ffn_norm), hidden));
  if (!spec.layers[index].moe) {
    KIMI_ASSIGN_OR_RETURN(w.dense, Ffn(layer, names_.dense, spec.dense_width, hidden));
    return w;
  }
  KIMI_ASSIGN_OR_RETURN(w.router, Linear(Join(layer, names_.router), spec.moe.experts, hidden));
  KIMI_ASSIGN_OR_RETURN(w.router_bias, Vector(Join(layer, names_.router_bias), spec.moe.experts));
  KIMI_ASSIGN_OR_RETURN(w.experts, Experts(layer, spec));
  if (spec.moe.shared_width > 0) {
    KIMI_ASSIGN_OR_RETURN(w.dense, Ffn(layer, names_.shared, spec.moe.shared_width, hidden));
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
        "{} has no place in the model that the settings describe; libkimi applies no biases, "
        "permutations or scales beyond those of the module's format",
        table_.Where(*unexplained));
  }
  if (has_further_layers) {
    notes.push_back(fmt::format("Tensors beyond the model's {} layers are ignored.", layers));
  }
  return {};
}

}  // namespace kimi
