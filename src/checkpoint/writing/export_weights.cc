// A model's weights as the tensors of llama.cpp's present layout.
#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "base/errors.h"
#include "checkpoint/gguf_names.h"
#include "checkpoint/writing/export_parts.h"

namespace kimi {
namespace {

using Types = ExportedTensor::Types;

// Lists the tensors of one layer, or with a `layer` of -1 those outside the layers. Whatever is
// empty is left out.
class Lister {
 public:
  Lister(const WeightNames& names, Index layer, std::vector<ExportedTensor>& tensors)
      : names_(names),
        layer_(layer),
        prefix_(layer < 0 ? "" : fmt::format("{}{}.", names.layers, layer)),
        tensors_(tensors) {}

  void Linear(std::string_view module, Part part, const Matrix& matrix, Types types = Types::kAny) {
    if (matrix.empty()) return;
    Add(Weight(module), {matrix.rows, matrix.cols}, types, part).matrices = {matrix};
  }

  void Norm(std::string_view module, const Matrix& values) { Vector(Weight(module), values); }

  // A GGUF holds the product of the two.
  void Scorer(std::string_view mix, const DepthScorer& w) {
    Norm(Join(std::string(mix), names_.scorer.projection), w.projection);
    if (w.norm.empty()) return;
    std::vector<float> product = ValuesOf(w.projection);
    std::ranges::transform(product, ValuesOf(w.norm), product.begin(), std::multiplies());
    SetComputed(tensors_.back(), std::move(product));
  }

  void Layer(const LayerWeights& w, const ModelSpec& spec, GgufArchitecture architecture) {
    const auto [moe, mixer] = spec.layers[layer_];
    Scorer(names_.attention_mix, w.attention_scorer);
    Norm(names_.attention_norm, w.attention_norm);
    if (mixer == Mixer::kKda) {
      Kda(w.kda, spec.kda, architecture);
    } else {
      Mla(w.attention, spec.mla);
    }
    Scorer(names_.ffn_mix, w.ffn_scorer);
    Norm(names_.ffn_norm, w.ffn_norm);
    if (moe) {
      Moe(w);
    } else {
      Ffn(names_.dense, Part::kDenseFfn, w.dense);
    }
  }

 private:
  static std::string Weight(std::string_view module) { return fmt::format("{}.weight", module); }

  ExportedTensor& Add(std::string_view name, Shape shape, Types types, Part part) {
    tensors_.push_back({.name = Join(prefix_, name),
                        .shape = std::move(shape),
                        .types = types,
                        .part = part,
                        .layer = layer_});
    return tensors_.back();
  }

  void Vector(std::string_view name, const Matrix& values, Part part = Part::kNorms) {
    if (values.empty()) return;
    Add(name, {values.rows * values.cols}, Types::kF32, part).matrices = {values};
  }

  // Each head's matrix as [outputs, inputs].
  void Heads(std::string_view module, const HeadMatrices& w, Index heads) {
    ExportedTensor& tensor =
        Add(Weight(module), {heads, w.outputs(), w.inputs()}, Types::kAny, Part::kAttention);
    tensor.transposed = w.transposed;
    for (Index head = 0; head < heads; ++head) tensor.matrices.push_back(w.Head(head));
  }

  void Mla(const MlaWeights& w, const MlaSpec& spec) {
    Linear(names_.query_down, Part::kAttention, w.query_down);
    Norm(names_.query_norm, w.query_norm);
    Linear(spec.query_rank > 0 ? names_.query_up : names_.query, Part::kAttention, w.query_up);
    Linear(names_.latent_down, Part::kAttention, w.latent_down);
    if (const float gain = RotaryKeyGain(spec.rope); gain != 1) {
      std::vector<float> values = ValuesOf(w.latent_down);
      for (float& value : std::span(values).last(spec.rope_dim * w.latent_down.cols)) value *= gain;
      SetComputed(tensors_.back(), std::move(values));
    }
    Norm(names_.latent_norm, w.latent_norm);
    Heads(kGgufKeyUp, w.key_up.Transpose(), spec.heads);  // It takes queries into the latent.
    Heads(kGgufValueUp, w.value_up, spec.heads);
    Linear(names_.attention_gate, Part::kAttention, w.gate);
    Linear(names_.attention_output, Part::kAttention, w.output);

    const IndexerNames& names = names_.indexer;
    Linear(names.query, Part::kIndexer, w.indexer.query);
    Linear(names.key, Part::kIndexer, w.indexer.key);
    Norm(names.key_norm, w.indexer.key_norm);
    Vector(fmt::format("{}.bias", names.key_norm), w.indexer.key_bias);
    Linear(names.head_weights, Part::kIndexer, w.indexer.head_weights, Types::kF32);
  }

  void Kda(const KdaWeights& w, const KdaSpec& spec, GgufArchitecture architecture) {
    const KdaNames& names = names_.kda;
    for (std::size_t i = 0; i < w.inputs.size(); ++i) {
      Linear(names.inputs[i], Part::kKda, w.inputs[i]);
      Add(Weight(names.convolutions[i]), {spec.width(), 1, spec.taps}, Types::kF32, Part::kNorms)
          .matrices = {w.vectors.convolutions[i]};
    }
    Linear(names.decay_down, Part::kKda, w.decay_down);
    Linear(names.decay_up, Part::kKda, w.decay_up);
    Vector(names.decay_bias, w.vectors.decay_bias);

    Vector(names.rates, w.vectors.rates);
    ExportedTensor& rates = tensors_.back();
    if (architecture == GgufArchitecture::kKimiLinear) rates.shape = {spec.heads, 1};
    if (w.vectors.rates_are_logs) {
      std::vector<float> values = ValuesOf(w.vectors.rates);
      for (float& value : values) value = -std::exp(value);
      SetComputed(rates, std::move(values));
    }

    Linear(names.strength, Part::kKda, w.strength);
    Linear(names.gate_down, Part::kKda, w.gate_down);
    Linear(spec.full_rank_gate ? names.gate : names.gate_up, Part::kKda, w.gate_up);
    Norm(names.norm, w.vectors.norm);
    Linear(names_.attention_output, Part::kKda, w.output);
  }

  void Ffn(const FfnNames& names, Part part, const FfnWeights& w) {
    Linear(names.gate, part, w.gate);
    Linear(names.up, part, w.up);
    Linear(names.down, part, w.down);
  }

  void Experts(std::string_view module, const std::vector<FfnWeights>& experts,
               Matrix FfnWeights::*role) {
    const Matrix& first = experts.front().*role;
    ExportedTensor& tensor = Add(Weight(module), {std::ssize(experts), first.rows, first.cols},
                                 Types::kAny, Part::kRoutedExperts);
    tensor.matrices.reserve(experts.size());
    for (const FfnWeights& expert : experts) tensor.matrices.push_back(expert.*role);
  }

  void Moe(const LayerWeights& w) {
    Linear(names_.router, Part::kRouter, w.router, Types::kF32);
    Vector(names_.router_bias, w.router_bias, Part::kRouter);
    Linear(names_.routed_down, Part::kRoutedProjections, w.routed.down);
    Experts(kGgufExperts.gate, w.experts, &FfnWeights::gate);
    Experts(kGgufExperts.up, w.experts, &FfnWeights::up);
    Experts(kGgufExperts.down, w.experts, &FfnWeights::down);
    Norm(names_.routed_norm, w.routed.norm);
    Linear(names_.routed_up, Part::kRoutedProjections, w.routed.up);
    Ffn(names_.shared, Part::kSharedExperts, w.dense);
  }

  const WeightNames& names_;
  Index layer_;
  std::string prefix_;
  std::vector<ExportedTensor>& tensors_;
};

}  // namespace

void ExportWeights(const ModelWeights& weights, const ModelSpec& spec,
                   GgufArchitecture architecture, GgufExport& out) {
  const WeightNames names = GgufNames();
  Lister model(names, -1, out.tensors);
  model.Linear(names.embedding, Part::kEmbedding, weights.embedding);
  for (Index layer = 0; layer < std::ssize(weights.layers); ++layer) {
    Lister(names, layer, out.tensors).Layer(weights.layers[layer], spec, architecture);
  }
  model.Scorer(names.final_mix, weights.final_scorer);
  model.Norm(names.final_norm, weights.final_norm);
  // Only for deepseek2 does llama.cpp fall back on the embedding.
  if (weights.head != weights.embedding || architecture != GgufArchitecture::kDeepseek2) {
    model.Linear(names.head, Part::kHead, weights.head);
  }
}

}  // namespace kimi
