#include "checkpoint/gguf_weights.h"

#include "base/errors.h"

namespace kimi {
namespace {

constexpr std::string_view kKeyUp = "attn_k_b.weight";
constexpr std::string_view kValueUp = "attn_v_b.weight";

WeightNames GgufNames() {
  return {.embedding = "token_embd",
          .final_norm = "output_norm",
          .head = "output",
          .layers = "blk.",
          .attention_norm = "attn_norm",
          .query = "attn_q",
          .query_down = "attn_q_a",
          .query_norm = "attn_q_a_norm",
          .query_up = "attn_q_b",
          .latent_down = "attn_kv_a_mqa",
          .latent_norm = "attn_kv_a_norm",
          .latent_up = "attn_kv_b",
          .attention_output = "attn_output",
          .ffn_norm = "ffn_norm",
          .dense = {"ffn_gate", "ffn_up", "ffn_down"},
          .shared = {"ffn_gate_shexp", "ffn_up_shexp", "ffn_down_shexp"},
          .router = "ffn_gate_inp",
          .router_bias = "exp_probs_b.bias"};
}

class GgufSource final : public WeightSource {
 public:
  explicit GgufSource(TensorTable& table) : WeightSource(table, GgufNames()) {}

 private:
  Result<Matrix> Linear(const std::string& module, Index rows, Index cols) override {
    return table().TakeMatrix(module + ".weight", {rows, cols});
  }

  Result<std::vector<FfnWeights>> Experts(const std::string& layer,
                                          const ModelSpec& spec) override {
    const Index count = spec.moe.experts;
    const Index width = spec.moe.expert_width;
    const Index hidden = spec.hidden_size;
    // Fused, each expert has its gate rows and then its up rows.
    const bool fused = Has(layer + "ffn_gate_up_exps.weight");
    const Index stride = fused ? 2 * width : width;
    const auto stack = [&](std::string_view name) {
      return table().TakeMatrix(Join(layer, fused ? "ffn_gate_up_exps.weight" : name),
                                {count, stride, hidden});
    };
    KIMI_ASSIGN_OR_RETURN(const Matrix gates, stack("ffn_gate_exps.weight"));
    KIMI_ASSIGN_OR_RETURN(const Matrix ups, stack("ffn_up_exps.weight"));
    KIMI_ASSIGN_OR_RETURN(const Matrix downs, table().TakeMatrix(layer + "ffn_down_exps.weight",
                                                                 {count, hidden, width}));
    std::vector<FfnWeights> experts(count);
    for (Index e = 0; e < count; ++e) {
      experts[e] = {.gate = gates.Rows(e * stride, width),
                    .up = ups.Rows((e + 1) * stride - width, width),
                    .down = downs.Rows(e * hidden, hidden)};
    }
    return experts;
  }

  // A file has the joint matrix, its two halves apart with the keys transposed, or all three.
  Status BindLatentUp(const std::string& layer, const MlaSpec& spec, MlaWeights& weights) override {
    const std::string keys = Join(layer, kKeyUp);
    const std::string values = Join(layer, kValueUp);
    if (Has(Join(layer, names().latent_up) + ".weight") && !(Has(keys) && Has(values))) {
      return WeightSource::BindLatentUp(layer, spec, weights);
    }
    KIMI_ASSIGN_OR_RETURN(weights.key_up, Heads(keys, spec.heads, spec.latent_dim, spec.nope_dim));
    weights.key_up.transposed = true;
    KIMI_ASSIGN_OR_RETURN(weights.value_up,
                          Heads(values, spec.heads, spec.value_dim, spec.latent_dim));
    return {};
  }

  bool IsSurplus(std::string_view name) const override {
    return name.ends_with("attn_kv_b.weight") || name.ends_with(kKeyUp) || name.ends_with(kValueUp);
  }

  Result<HeadMatrices> Heads(const std::string& name, Index heads, Index rows, Index cols) {
    // ik_llama.cpp's converter leaves out the dimension of the heads.
    const bool flat = Has(name) && table().Find(name)->shape.size() == 2;
    KIMI_ASSIGN_OR_RETURN(
        const Matrix stored,
        table().TakeMatrix(name, flat ? Shape{heads * rows, cols} : Shape{heads, rows, cols}));
    return HeadMatrices{.stored = stored, .head_stride = rows, .head_rows = rows};
  }

  bool Has(const std::string& name) const { return table().Find(name) != nullptr; }
};

}  // namespace

std::unique_ptr<WeightSource> MakeGgufSource(TensorTable& table) {
  return std::make_unique<GgufSource>(table);
}

}  // namespace kimi
