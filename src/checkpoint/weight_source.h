// One walk over a model's roles serves every container. A WeightSource supplies what differs.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "checkpoint/model_spec.h"
#include "checkpoint/model_weights.h"
#include "checkpoint/tensor_table.h"
#include "kimi/result.h"

namespace kimi {

struct FfnNames {
  std::string_view gate;
  std::string_view up;
  std::string_view down;
};

struct KdaNames {
  std::array<std::string_view, 3> inputs;
  std::string_view fused_inputs;  // Those three in one, if the container allows that.
  std::array<std::string_view, 3> convolutions;
  std::string_view decay_down;
  std::string_view decay_up;
  std::string_view decay_bias;  // This and the next are whole tensor names.
  std::string_view rates;
  bool rates_are_logs;
  std::string_view strength;
  std::string_view gate;  // In place of the next two, at full rank.
  std::string_view gate_down;
  std::string_view gate_up;
  std::string_view norm;
};

struct IndexerNames {
  std::string_view query;
  std::string_view key;
  std::string_view key_norm;
  std::string_view head_weights;
};

// What follows the name of one of the places where Attention Residuals mix.
struct ScorerNames {
  std::string_view norm;  // Empty if it is folded into the projection.
  std::string_view projection;
};

// The module of each role. Its tensors are named by the module, a dot, and a word such as "weight".
struct WeightNames {
  std::string embedding;
  std::string final_mix;
  std::string final_norm;
  std::string head;
  std::string layers;  // Before a layer's number. The names below come after it and a dot.

  ScorerNames scorer;

  std::string_view attention_mix;
  std::string_view attention_norm;
  std::string_view query;  // In place of the next three, if the query rank is 0.
  std::string_view query_down;
  std::string_view query_norm;
  std::string_view query_up;
  std::string_view latent_down;
  std::string_view latent_norm;
  std::string_view latent_up;
  std::string_view attention_gate;
  std::string_view attention_output;  // KDA's too.
  IndexerNames indexer;
  KdaNames kda;

  std::string_view ffn_mix;
  std::string_view ffn_norm;
  FfnNames dense;
  std::string_view moe;  // The names below come after this.
  FfnNames shared;
  std::string_view router;
  std::string_view router_bias;  // A whole tensor name.
  std::string_view routed_down;
  std::string_view routed_norm;
  std::string_view routed_up;
};

class WeightSource {
 public:
  WeightSource(TensorTable& table, WeightNames names) : table_(table), names_(std::move(names)) {}
  virtual ~WeightSource() = default;

  // `spec` must be valid. Fails if a tensor of the model is left over, since ignoring a bias or a
  // scale would give wrong answers silently. The head is the embedding if it is absent and may be.
  Result<ModelWeights> Bind(const ModelSpec& spec, bool head_may_be_tied,
                            std::vector<std::string>& notes);

 protected:
  virtual bool HasModule(const std::string& module) const = 0;
  // In these, `layer` and `moe` are what the names of a layer and of its MoE block begin with.
  virtual Result<Matrix> Linear(const std::string& module, Index rows, Index cols) = 0;
  virtual Result<std::vector<FfnWeights>> Experts(const std::string& moe,
                                                  const ModelSpec& spec) = 0;
  // Sets key_up and value_up; by default, from one matrix with each head's keys and then values.
  virtual Status BindLatentUp(const std::string& layer, const MlaSpec& spec, MlaWeights& weights);
  // Whether a tensor that no role took can be ignored.
  virtual bool IsSurplus(std::string_view name) const = 0;

  // All values of a tensor of floats, as one row. Dimensions of 1 are of no account.
  Result<Matrix> Vector(const std::string& tensor, const Shape& shape);
  Result<Matrix> Norm(const std::string& module, Index size);
  Result<MlaWeights> Attention(const std::string& layer, const MlaSpec& spec, Index hidden);
  Result<FfnWeights> Ffn(const std::string& prefix, const FfnNames& names, Index width,
                         Index hidden);

  TensorTable& table() const { return table_; }
  const WeightNames& names() const { return names_; }

 private:
  Result<DepthScorer> Scorer(const std::string& mix, const ModelSpec& spec);
  Result<IndexerWeights> Indexer(const std::string& layer, const ModelSpec& spec);
  Result<KdaWeights> Kda(const std::string& layer, const KdaSpec& spec, Index hidden);
  Result<KdaVectors> VectorsOfKda(const std::string& layer, const KdaSpec& spec);
  Status BindMoe(const std::string& moe, const ModelSpec& spec, LayerWeights& weights);
  Result<LayerWeights> Layer(Index index, const ModelSpec& spec);
  Status CheckLeftovers(Index layers, std::vector<std::string>& notes) const;

  TensorTable& table_;
  WeightNames names_;
};

// Puts two parts of a name together.
inline std::string Join(std::string prefix, std::string_view rest) {
  prefix += rest;
  return prefix;
}

}  // namespace kimi
