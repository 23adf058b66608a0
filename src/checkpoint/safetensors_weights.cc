#include "checkpoint/safetensors_weights.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "base/errors.h"

namespace kimi {
namespace {

// Tensors that do not change the weights: a copy of the shape, a stale table of frequencies, the
// zero points of symmetric INT4, and calibration for activations and caches in 8 bits.
constexpr auto kHarmlessEndings = std::to_array<std::string_view>(
    {".weight_shape", ".rotary_emb.inv_freq", ".weight_zero_point", ".input_scale", ".q_scale",
     ".k_scale", ".v_scale", ".kv_scale"});

// What comes before "embed_tokens": vision models nest the text model, in one of two ways.
std::string FindBody(const TensorTable& table) {
  for (const char* body : {"language_model.model.", "model.language_model."}) {
    if (table.Find(Join(body, "embed_tokens.weight")) != nullptr) return body;
  }
  return "model.";
}

WeightNames NamesUnder(const std::string& body) {
  return {.embedding = body + "embed_tokens",
          .final_norm = body + "norm",
          .head = body.starts_with("language_model.") ? "language_model.lm_head" : "lm_head",
          .layers = body + "layers.",
          .attention_norm = "input_layernorm",
          .query = "self_attn.q_proj",
          .query_down = "self_attn.q_a_proj",
          .query_norm = "self_attn.q_a_layernorm",
          .query_up = "self_attn.q_b_proj",
          .latent_down = "self_attn.kv_a_proj_with_mqa",
          .latent_norm = "self_attn.kv_a_layernorm",
          .latent_up = "self_attn.kv_b_proj",
          .attention_output = "self_attn.o_proj",
          .ffn_norm = "post_attention_layernorm",
          .dense = {"mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"},
          .shared = {"mlp.shared_experts.gate_proj", "mlp.shared_experts.up_proj",
                     "mlp.shared_experts.down_proj"},
          .router = "mlp.gate",
          .router_bias = "mlp.gate.e_score_correction_bias"};
}

class SafetensorsSource final : public WeightSource {
 public:
  SafetensorsSource(TensorTable& table, QuantizationConfig quantization)
      : WeightSource(table, NamesUnder(FindBody(table))), quantization_(std::move(quantization)) {}

 private:
  Result<Matrix> Linear(const std::string& module, Index rows, Index cols) override {
    const std::string packed = module + ".weight_packed";
    if (table().Find(packed) != nullptr) return Int4(packed, module + ".weight_scale", rows, cols);
    const std::string weight = module + ".weight";
    const Tensor* tensor = table().Find(weight);
    if (tensor != nullptr && tensor->type->name == "F8_E4M3") return BlockFp8(weight, rows, cols);
    return table().TakeMatrix(weight, {rows, cols});
  }

  Result<std::vector<FfnWeights>> Experts(const std::string& layer,
                                          const ModelSpec& spec) override {
    std::vector<FfnWeights> experts(spec.moe.experts);
    for (Index e = 0; e < spec.moe.experts; ++e) {
      KIMI_ASSIGN_OR_RETURN(experts[e], Ffn(fmt::format("{}mlp.experts.{}.", layer, e),
                                            {"gate_proj", "up_proj", "down_proj"},
                                            spec.moe.expert_width, spec.hidden_size));
    }
    return experts;
  }

  // Whatever is outside the text model, such as a vision tower, is surplus too.
  bool IsSurplus(std::string_view name) const override {
    const auto begins = [&](std::string_view start) { return name.starts_with(start); };
    const auto ends = [&](std::string_view ending) { return name.ends_with(ending); };
    return std::any_of(kHarmlessEndings.begin(), kHarmlessEndings.end(), ends) ||
           !(begins(names().layers) || begins(names().embedding) || begins(names().final_norm) ||
             begins(names().head));
  }

  Result<Matrix> BlockFp8(const std::string& name, Index rows, Index cols) {
    if (!quantization_.fp8_tile) return Undeclared(name, "FP8");
    KIMI_ASSIGN_OR_RETURN(const Tensor* weight, table().Take(name, {rows, cols}));
    // Despite their name, the scales multiply.
    return WithScales(MakeMatrix(Encoding::kFp8, rows, cols, weight->data), name + "_scale_inv",
                      *quantization_.fp8_tile);
  }

  Result<Matrix> Int4(const std::string& name, const std::string& scales, Index rows, Index cols) {
    if (const std::string_view type = table().Find(name)->type->name; type != "I32") {
      return Unsupported(
          "{} has type {}, but the only packed format that libkimi reads is INT4 in I32",
          table().Where(name), type);
    }
    if (quantization_.int4_group_sizes.empty()) return Undeclared(name, "INT4");
    const Index group = Int4GroupSize(table().Find(scales), cols);
    if (cols % 8 != 0 || cols % group != 0) {
      return Unsupported(
          "{} has rows of {} values, but INT4 needs whole words of 8 and groups of {}",
          table().Where(name), cols, group);
    }
    KIMI_ASSIGN_OR_RETURN(const Tensor* words, table().Take(name, {rows, cols / 8}));
    return WithScales(MakeMatrix(Encoding::kInt4, rows, cols, words->data), scales, {1, group});
  }

  // The declared size that the scales fit. If none does, any will do to report the mismatch.
  Index Int4GroupSize(const Tensor* scales, Index cols) const {
    const std::set<Index>& declared = quantization_.int4_group_sizes;
    const Index groups = scales != nullptr && !scales->shape.empty() ? scales->shape.back() : 0;
    if (groups > 0 && cols % groups == 0 && declared.contains(cols / groups)) return cols / groups;
    return declared.contains(QuantizationConfig::kWholeRow) ? cols : *declared.begin();
  }

  Result<Matrix> WithScales(Matrix matrix, const std::string& name, QuantizationConfig::Tile tile) {
    KIMI_ASSIGN_OR_RETURN(const Matrix scales,
                          table().TakeMatrix(name, {CeilDiv(matrix.rows, tile.rows),
                                                    CeilDiv(matrix.cols, tile.cols)}));
    matrix.scales = {.data = scales.data,
                     .type = static_cast<ScaleType>(scales.encoding),
                     .row_bytes = scales.row_bytes,
                     .tile_rows = tile.rows,
                     .tile_cols = tile.cols};
    return matrix;
  }

  Status Undeclared(const std::string& name, std::string_view format) const {
    return DataLoss(
        "{} is {}, which config.json does not declare; restore its `quantization_config`",
        table().Where(name), format);
  }

  QuantizationConfig quantization_;
};

}  // namespace

std::unique_ptr<WeightSource> MakeSafetensorsSource(TensorTable& table,
                                                    QuantizationConfig quantization) {
  return std::make_unique<SafetensorsSource>(table, std::move(quantization));
}

}  // namespace kimi
