// NVFP4, and the rest of what ModelOpt exports.
#include <cmath>

#include "checkpoint/quantized.h"

namespace kimi::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kModelOpt = R"({"quant_method": "modelopt", "quant_algo": "NVFP4",
    "config_groups": {"g": {"weights": {"num_bits": 4, "type": "float", "group_size": 16}}}})";

std::string Mixed(const JsonMembers& algorithms) {
  JsonMembers layers;
  for (const auto& [module, name] : algorithms) {
    layers[module] = JsonObject({{"quant_algo", '"' + name + '"'}});
  }
  return JsonObject({{"quant_method", R"("modelopt_mixed")"},
                     {"quant_algo", R"("MIXED_PRECISION")"},
                     {"quantized_layers", JsonObject(layers)}});
}

class Nvfp4 : public QuantizedFixture {
 protected:
  Nvfp4() {
    Declare(kModelOpt);
    Quantize(kModule, kRows, kCols, 0.25);
  }

  // The codes are 0.5 and -6 in turn, and the block scales 20.
  void Quantize(const std::string& module, Index rows, Index cols, float factor) {
    Store({{"weight", Filled("U8", rows, cols / 2, 0xF1)},
           {"weight_scale", Filled("F8_E4M3", rows, cols / 16, 0x5A)},
           {"weight_scale_2", Scalar(factor)},
           {"input_scale", Scalar(7)}},
          module);
  }

  // With a byte-order mark and CRLF, as after an editor on Windows.
  void WriteSideFile(const std::string& quantization) {
    WriteFile(dir / "hf_quant_config.json",
              "\xEF\xBB\xBF{\r\n\"quantization\": " + quantization + "\r\n}\r\n");
  }

  // Nests the text model as K2.5 does, with `layers` before each layer's number.
  void Nest(const std::string& layers) {
    constexpr std::string_view kLayers = "model.layers.";
    for (auto& [name, tensor] : std::exchange(model.tensors, {})) {
      model.tensors[name.starts_with(kLayers) ? layers + name.substr(kLayers.size())
                                              : "language_model." + name] = tensor;
    }
  }
};

TEST_F(Nvfp4, EachMatrixHasItsOwnFactor) {
  Quantize("model.layers.0.mlp.up_proj", kRows, kCols, 3);
  Quantize("model.layers.1.mlp.experts.4.down_proj", 64, 32, 5);
  model.tensors["model.layers.0.self_attn.k_proj.k_scale"] = Scalar(9);
  model.tensors["model.layers.0.self_attn.kv_scale"] = Scalar(9);
  EXPECT_EQ(ValueAt(95, 62), 2.5);
  EXPECT_EQ(ValueAt(95, 63), -30);
  const Checkpoint checkpoint = *Open();
  EXPECT_EQ(checkpoint.weights.layers[0].dense.up.factor, 3);
  EXPECT_EQ(checkpoint.weights.layers[1].experts[4].down.factor, 5);
  EXPECT_EQ(checkpoint.weights.layers[1].experts[4].up.encoding, Encoding::kBf16);
  EXPECT_THAT(checkpoint.notes, ElementsAre());
}

TEST_F(Nvfp4, CompressedTensorsDividesByItsGlobalScale) {
  Declare(R"({"quant_method": "compressed-tensors", "format": "mixed-precision", "config_groups":
      {"g": {"format": "nvfp4-pack-quantized", "weights":
          {"num_bits": 4, "type": "float", "strategy": "tensor_group", "group_size": 16}}}})");
  Store({{"weight_packed", Stored("weight")},
         {"weight_scale", Stored("weight_scale")},
         {"weight_global_scale", {"F32", {1}, BytesOf<float>({4})}},
         {"input_global_scale", Scalar(7)}});
  EXPECT_EQ(ValueAt(0, 1), -30);
  for (const float divisor : {0.0F, 1e-45F, INFINITY}) {
    Stored("weight_global_scale") = Scalar(divisor);
    EXPECT_TRUE(Fails(Open(), kDataLoss, "gate_proj.weight_global_scale"));
  }
}

TEST_F(Nvfp4, QuarkQuantisesTheScalesInASecondStage) {
  Declare(R"({"quant_method": "quark", "global_quant_config": {"weight": [
      {"dtype": "fp4", "qscheme": "per_group", "group_size": 16},
      {"dtype": "fp8_e4m3", "qscheme": "per_tensor", "is_scale_quant": true}]}})");
  EXPECT_EQ(ValueAt(0, 1), -30);
}

TEST_F(Nvfp4, NeedsSoundScalesAndNothingMore) {
  for (const char* suffix : {"pre_quant_scale", "weight_zero_point", "weight_global_scale"}) {
    Stored(suffix) = Scalar(1);
    EXPECT_TRUE(Fails(Open(), kUnsupported, suffix));
    Erase(suffix);
  }
  Stored("weight_scale_2") = Scalar(0);
  EXPECT_TRUE(IsOk(Open()));
  for (const StoredTensor& factor : {Scalar(NAN), Scales({kRows}), Filled("U8", 1, 1, 1)}) {
    Stored("weight_scale_2") = factor;
    EXPECT_TRUE(Fails(Open(), kDataLoss, "gate_proj.weight_scale_2"));
  }
  Erase("weight_scale_2");
  EXPECT_TRUE(Fails(Open(), kNotFound, "gate_proj.weight_scale_2` is missing"));
  Stored("weight_scale").shape = {kCols / 16, kRows};
  EXPECT_TRUE(Fails(Open(), kDataLoss, "gate_proj.weight_scale`", "[4, 96]", "[96, 4]"));
  Stored("weight_scale") = Filled("U8", kRows, kCols / 16, 0x5A);
  EXPECT_TRUE(Fails(Open(), kDataLoss, "gate_proj.weight`", "MXFP4", "NVFP4"));
}

TEST_F(Nvfp4, EitherFileMayDeclareIt) {
  EXPECT_TRUE(Fails(OpenDeclaring("null"), kDataLoss, "gate_proj.weight`", "NVFP4"));
  WriteSideFile(R"({"quant_algo": null, "kv_cache_quant_algo": "FP8"})");
  EXPECT_TRUE(IsOk(Open()));
  WriteSideFile(R"({"quant_algo": "NVFP4", "group_size": 16})");
  for (const char* config : {"null", R"({"quant_method": "modelopt_fp4"})", kModelOpt}) {
    EXPECT_TRUE(IsOk(OpenDeclaring(config))) << config;
  }
}

TEST_F(Nvfp4, TheTwoFilesMustAgree) {
  WriteSideFile(R"({"quant_algo": "FP8"})");
  EXPECT_TRUE(Fails(Open(), kDataLoss, "hf_quant_config.json", "quant_algo", "FP8", "NVFP4"));
  WriteSideFile(R"({"quant_algo": "NVFP4", "group_size": 32})");
  EXPECT_TRUE(Fails(Open(), kUnsupported, "hf_quant_config.json", "group_size"));
  WriteSideFile(R"({"quant_algo": "NVFP4"})");
  EXPECT_TRUE(Fails(OpenDeclaring(R"({"quant_method": "fp8"})"), kDataLoss, "quant_algo"));
  WriteSideFile(Mixed({{kModule, "NVFP4"}, {"lm_head", "FP8"}}));
  EXPECT_TRUE(Fails(OpenDeclaring(Mixed({{kModule, "FP8"}, {"lm_head", "NVFP4"}})), kDataLoss,
                    "quantized_layers."));
  WriteSideFile("{");
  EXPECT_TRUE(Fails(Open(), kDataLoss, "hf_quant_config.json", "malformed"));
}

TEST_F(Nvfp4, TensorsAndExclusionsHaveEitherPrefix) {
  const std::vector<float> expected = Values(*Open());
  const auto plain = model.tensors;
  const std::string prefixes[] = {"language_model.layers.", "language_model.model.layers."};
  for (const std::string& in_tensors : prefixes) {
    model.tensors = plain;
    Nest(in_tensors);
    for (const std::string& in_list : prefixes) {
      const auto excluding = [&](const char* glob) {
        WriteSideFile(R"({"quant_algo": "NVFP4", "exclude_modules": [")" + in_list + glob + "\"]}");
        return *Open();
      };
      EXPECT_EQ(Values(excluding("0.self_attn*")), expected);
      EXPECT_THAT(excluding("0.self_attn*").notes, ElementsAre());
      EXPECT_THAT(excluding("0*").notes, ElementsAre(HasSubstr("layers.0.mlp.gate_proj")));
    }
  }
}

TEST_F(Nvfp4, ErrorsKeepTheShortPrefix) {
  Nest("language_model.layers.");
  const std::string name = "language_model.layers.0.mlp.gate_proj.weight_scale_2";
  const std::string twin = "language_model.model.layers.0.mlp.gate_proj.weight_scale_2";
  model.tensors[twin] = Scalar(1);
  EXPECT_TRUE(Fails(Open(), kDataLoss, name, twin));
  model.tensors.erase(name);
  EXPECT_TRUE(IsOk(Open()));
  model.tensors.erase(twin);
  EXPECT_TRUE(Fails(Open(), kNotFound, name));
  model.tensors[name] = Scalar(NAN);
  EXPECT_TRUE(Fails(Open(), kDataLoss, name));
}

TEST_F(Nvfp4, MixedPrecisionHasBlockFp8) {
  model = TinyK2({.dense_width = 160, .experts = 1, .experts_per_token = 1});
  Store({{"weight", Filled("F8_E4M3", 160, kCols, 0x38)}, {"weight_scale", Scales({2, 1, 1, 1})}});
  Quantize("model.layers.1.mlp.experts.0.gate_proj", 32, 64, 1);
  Quantize("model.layers.1.mlp.experts.0.up_proj", 32, 64, 1);
  Declare(Mixed({{kModule, "FP8_PB_WO"}, {"model.layers.1.mlp.experts", "NVFP4"}}));
  EXPECT_TRUE(Fails(Open(), kDataLoss, "experts.0.down_proj.weight`", "assigns it NVFP4"));
  Quantize("model.layers.1.mlp.experts.0.down_proj", 64, 32, 1);
  EXPECT_EQ(ValueAt(127, 0), 1);
  EXPECT_EQ(ValueAt(128, 0), 2);

  EXPECT_TRUE(Fails(OpenDeclaring(Mixed({{kModule, "NVFP4"}, {"lm_head", "FP8_PB_WO"}})), kDataLoss,
                    "gate_proj.weight`", "FP8", "NVFP4"));
  EXPECT_TRUE(Fails(
      OpenDeclaring(Mixed(
          {{kModule, "FP8_PB_WO"}, {"model.layers.1.mlp.experts", "FP8"}, {"lm_head", "NVFP4"}})),
      kDataLoss, "experts.0.gate_proj.weight`"));
  EXPECT_TRUE(Fails(OpenDeclaring(Mixed({{kModule, "W4A16_AWQ"}})), kUnsupported, "W4A16_AWQ"));
  EXPECT_TRUE(Fails(OpenDeclaring(Mixed({})), kDataLoss, "quantized_layers"));
  WriteSideFile(model.config["quantization_config"]);
  EXPECT_TRUE(IsOk(OpenDeclaring(Mixed({}))));
}

}  // namespace
}  // namespace kimi::test
