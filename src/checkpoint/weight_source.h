// One walk over a model's roles serves every container. A WeightSource supplies what differs.
#pragma once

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

// The module of each role. Its tensors are named by the module, a dot, and a word such as "weight".
struct WeightNames {
  std::string embedding;
  std::string final_norm;
  std::string head;
  std::string layers;  // Before a layer's number. The names below come after it and a dot.

  std::string_view attention_norm;
  std::string_view query;  // In place of the next three, if the query rank is 0.
  std::string_view query_down;
  std::string_view query_norm;
  std::string_view query_up;
  std::string_view latent_down;
  std::string_view latent_norm;
  std::string_view latent_up;
  std::string_view attention_output;

  std::string_view ffn_norm;
  FfnNames dense;
  FfnNames shared;
  std::string_view router;
  std::string_view router_bias;  // A whole tensor name.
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
  // In all of these, `layer` is what the names of one layer begin with.
  virtual Result<Matrix> Linear(const std::string& module, Index rows, Index cols) = 0;
  virtual Result<std::vector<FfnWeights>> Experts(const std::string& layer,
                                                  const ModelSpec& spec) = 0;
  // Sets key_up and value_up; by default, from one matrix with each head's keys and then values.
  virtual Status BindLatentUp(const std::string& layer, const MlaSpec& spec, MlaWeights& weights);
  // Whether a tensor that no role took can be ignored.
  virtual bool IsSurplus(std::string_view name) const = 0;

  Result<FfnWeights> Ffn(const std::string& prefix, const FfnNames& names, Index width,
                         Index hidden);

  TensorTable& table() const { return table_; }
  const WeightNames& names() const { return names_; }

 private:
  Result<Matrix> Vector(const std::string& tensor, Index size);
  Result<Matrix> Norm(const std::string& module, Index size);
  Result<MlaWeights> Attention(const std::string& layer, const MlaSpec& spec, Index hidden);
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
