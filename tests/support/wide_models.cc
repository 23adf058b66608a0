#include "support/wide_models.h"

#include "support/random_matrix.h"

namespace kimi::test {
namespace {

std::string TextOf(std::span<const std::uint8_t> bytes) { return {bytes.begin(), bytes.end()}; }

}  // namespace

SafetensorsModel WideInt4() {
  SafetensorsModel model =
      TinyK2({.hidden = 32, .heads = 8, .nope = 8, .value = 8, .experts = 9, .expert_width = 256});
  model.config["quantization_config"] = R"({"quant_method": "compressed-tensors",
      "format": "pack-quantized", "ignore": ["re:.*self_attn.*", "re:.*shared_experts.*",
      "re:.*mlp\\.(gate|up|down)_proj.*", "lm_head"], "config_groups": {"g": {"weights":
      {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 32}}}})";
  Random random;
  for (const auto& [name, tensor] : std::map(model.tensors)) {
    if (name.find(".experts.") == std::string::npos) continue;
    const Index rows = tensor.shape[0];
    const Index cols = tensor.shape[1];
    const RandomMatrix matrix(random, Encoding::kInt4, rows, cols);
    const auto arrays = matrix.view().Storage();
    model.tensors.erase(name);
    model.tensors[name + "_packed"] = {"I32", {rows, cols / 8}, TextOf(arrays[0])};
    model.tensors[name + "_scale"] = {"BF16", {rows, cols / 32}, TextOf(arrays[1])};
  }
  return model;
}

GgufModel WideKQuants() {
  GgufModel model = TinyK2Gguf({.hidden = 256,
                                .dense_width = 512,
                                .heads = 4,
                                .value = 128,
                                .experts = 3,
                                .expert_width = 512});
  struct Choice {
    const char* name;
    Encoding encoding;
    std::uint32_t type;
  };
  Random random;
  for (auto& [name, tensor] : model.tensors) {
    for (const Choice& choice :
         {Choice{"ffn_gate_exps", Encoding::kQ2K, 10}, Choice{"ffn_up_exps", Encoding::kQ2K, 10},
          Choice{"ffn_down_exps", Encoding::kQ3K, 11}, Choice{"_shexp", Encoding::kQ4K, 12},
          Choice{"ffn_down.", Encoding::kQ5K, 13}, Choice{"attn_output", Encoding::kQ6K, 14}}) {
      if (name.find(choice.name) == std::string::npos) continue;
      Index rows = 1;
      for (const Index size : std::span(tensor.shape).first(tensor.shape.size() - 1)) rows *= size;
      const RandomMatrix matrix(random, choice.encoding, rows, tensor.shape.back());
      tensor = {choice.type, tensor.shape, TextOf(matrix.view().Storage()[0])};
    }
  }
  return model;
}

}  // namespace kimi::test
