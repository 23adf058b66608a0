// FP8, INT4, MXFP4 and W4A8, and the formats that are refused.
#include <fmt/core.h>

#include <cmath>

#include "checkpoint/quantized.h"

namespace kimi::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string CompressedTensors(const std::string& format, const JsonMembers& weights,
                              const std::string& ignore = "[]") {
  return JsonObject({{"quant_method", R"("compressed-tensors")"},
                     {"format", '"' + format + '"'},
                     {"ignore", ignore},
                     {"config_groups", R"({"g": {"weights": )" + JsonObject(weights) + "}}"}});
}

std::string Quark(const std::string& weight, JsonMembers rest = {}) {
  rest.insert({{"quant_method", R"("quark")"},
               {"global_quant_config", JsonObject({{"weight", weight}})},
               {"export", R"({"pack_method": "reorder", "weight_format": "real_quantized"})"}});
  return JsonObject(rest);
}

constexpr const char* kQuarkMxfp4 =
    R"({"dtype": "fp4", "qscheme": "per_group", "group_size": 32, "scale_format": "e8m0"})";
constexpr const char* kQuarkW4A8 = R"([{"dtype": "fp8_e4m3", "qscheme": "per_tensor"},
    {"dtype": "int4", "qscheme": "per_channel", "ch_axis": 0, "symmetric": true}])";

// Codes are all 1 unless a test says otherwise, so that each value equals its scale.
class Quantization : public QuantizedFixture {
 protected:
  void StoreFp8(const char* suffix, const StoredTensor& scales) {
    Store({{"weight", Filled("F8_E4M3", kRows, kCols, 0x38)}, {suffix, scales}});
  }

  void UseFp8() {
    Declare(R"({"quant_method": "fp8", "weight_block_size": [64, 48]})");
    StoreFp8("weight_scale_inv", Scales({2, 2}));
  }

  void UseInt4(Index groups, JsonMembers weights, const std::string& ignore = "[]") {
    weights.insert({{"num_bits", "4"}, {"type", R"("int")"}, {"strategy", R"("group")"}});
    Declare(CompressedTensors("pack-quantized", weights, ignore));
    Store({{"weight_packed", Filled("I32", kRows, kCols / 8, 0x99)},
           {"weight_scale", Scales({kRows, groups})},
           {"weight_shape", {"I32", {2}, std::string(8, '\0')}}});  // Never read.
  }

  // The codes are 0.5 and -6 in turn, and the scales 4.
  void StoreMxfp4(const char* payload, const char* scale_type = "U8") {
    Store({{payload, Filled("U8", kRows, kCols / 2, 0xF1)},
           {"weight_scale", Filled(scale_type, kRows, kCols / 32, 129)}});
  }

  // The codes are -8, -1, 0, 1, 2, 3, 7 and -3 in turn.
  void UseW4A8() {
    Declare(Quark(kQuarkW4A8));
    const std::vector<std::uint32_t> words(kRows * kCols / 8, 0xD31F7208);
    Store({{"weight", {"I32", {kRows, kCols / 8}, BytesOf(words)}},
           {"weight_scale", Scalar(0.5)},
           {"weight_scale_2", Scales({kRows})},
           {"input_scale", Scalar(NAN)}});
  }
};

TEST_F(Quantization, Fp8TakesItsTilesFromTheConfig) {
  UseFp8();
  EXPECT_EQ(ValueAt(63, 47), 1);
  EXPECT_EQ(ValueAt(63, 48), 2);
  EXPECT_EQ(ValueAt(64, 47), 3);
  EXPECT_EQ(ValueAt(95, 63), 4);
}

TEST_F(Quantization, Fp8NeedsItsScalesAndItsConfig) {
  UseFp8();
  EXPECT_TRUE(Fails(OpenDeclaring("null"), kDataLoss, "gate_proj", "FP8", "no quantisation"));
  Stored("weight_scale_inv") = Scales({1, 2});
  EXPECT_TRUE(Fails(Open(), kDataLoss, "weight_scale_inv", "[1, 2]", "[2, 2]"));
  Stored("weight_scale_inv") = {"F8_E8M0", {2, 2}, "1234"};
  EXPECT_TRUE(Fails(Open(), kDataLoss, "weight_scale_inv", "F8_E8M0"));
  Erase("weight_scale_inv");
  EXPECT_TRUE(Fails(Open(), kNotFound, "gate_proj.weight_scale_inv` is missing"));
  EXPECT_TRUE(Fails(OpenDeclaring(R"({"quant_method": "fp8", "weight_block_size": [0, 128]})"),
                    kDataLoss, "weight_block_size"));
}

TEST_F(Quantization, Fp8HasOneScaleAMatrixAndNoFactor) {
  for (const std::string& config :
       {std::string(R"({"quant_method": "fp8"})"),
        std::string(R"({"quant_method": "modelopt", "quant_algo": "FP8"})"),
        Quark(R"({"dtype": "fp8_e4m3", "qscheme": "per_tensor"})"),
        CompressedTensors("float-quantized", {{"num_bits", "8"}, {"strategy", R"("tensor")"}})}) {
    Declare(config);
    StoreFp8("weight_scale", Scalar(3));
    EXPECT_EQ(ValueAt(95, 63), 3) << config;
    EXPECT_EQ(Open()->weights.layers[0].dense.gate.factor, 1);
  }
  Stored("weight_scale") = Scalar(INFINITY);
  EXPECT_TRUE(Fails(Open(), kDataLoss, "gate_proj.weight_scale`", "finite"));
  Stored("weight_scale") = Scales({kRows});
  EXPECT_TRUE(Fails(Open(), kDataLoss, "gate_proj.weight_scale`", "[96]"));
}

TEST_F(Quantization, Fp8HasAScaleARow) {
  Declare(Quark(kQuarkMxfp4, {{"layer_quant_config", R"({"*mlp*": {"weight":
      {"dtype": "fp8_e4m3", "qscheme": "per_channel", "ch_axis": 0}}})"}}));
  StoreFp8("weight_scale", Scales({kRows}));
  EXPECT_EQ(ValueAt(7, 63), 8);
  Declare(CompressedTensors("float-quantized", {{"num_bits", "8"}, {"strategy", R"("channel")"}}));
  StoreFp8("weight_scale", Scales({kRows, 1}));
  EXPECT_EQ(ValueAt(7, 63), 8);
  Stored("weight_scale") = Scales({1, kRows});
  EXPECT_TRUE(Fails(Open(), kDataLoss, "gate_proj.weight_scale`", "[1, 96]"));
}

TEST_F(Quantization, Fp8OfCompressedTensorsHasBlocksThatMustBeCertain) {
  const auto group = [](int rows) {
    return fmt::format(R"({{"weights": {{"num_bits": 8, "type": "float", "strategy": "block",
                                         "block_structure": [{}, 48]}}}})",
                       rows);
  };
  const auto declare = [&](int rows, int other_rows) {
    Declare(JsonObject(
        {{"quant_method", R"("compressed-tensors")"},
         {"config_groups", JsonObject({{"a", group(rows)}, {"b", group(other_rows)}})}}));
  };
  StoreFp8("weight_scale", Scales({2, 2}));
  declare(64, 16);
  EXPECT_EQ(ValueAt(63, 48), 2);
  declare(64, 48);
  EXPECT_TRUE(Fails(Open(), kUnsupported, "gate_proj.weight_scale`", "more than one"));
}

TEST_F(Quantization, Int4HasGroupsOfAnySize) {
  for (const Index size : {4, 32, 64}) {
    const Index groups = kCols / size;
    UseInt4(groups, {{"group_size", std::to_string(size)}});
    EXPECT_EQ(ValueAt(0, size - 1), 1);
    EXPECT_EQ(ValueAt(1, 0), groups + 1);
    EXPECT_EQ(ValueAt(kRows - 1, kCols - 1), kRows * groups);
  }
}

TEST_F(Quantization, Int4HasScalesByChannelInAnyFloatType) {
  UseInt4(1, {{"strategy", R"("channel")"}, {"group_size", "-1"}});
  EXPECT_EQ(ValueAt(5, 63), 6);
  Stored("weight_scale") = {"F16", {kRows, 1}, BytesOf(std::vector<std::uint16_t>(kRows, 0x4000))};
  EXPECT_EQ(ValueAt(5, 63), 2);
  Stored("weight_scale") = {"BF16", {kRows, 1}, BytesOf(std::vector<std::uint16_t>(kRows, 0x4040))};
  EXPECT_EQ(ValueAt(5, 63), 3);
}

TEST_F(Quantization, Int4MustAgreeWithItsConfig) {
  UseInt4(4, {{"group_size", "32"}});
  EXPECT_TRUE(Fails(Open(), kDataLoss, "weight_scale", "[96, 4]", "[96, 2]"));
  EXPECT_TRUE(Fails(OpenDeclaring("null"), kDataLoss, "gate_proj", "INT4"));
  Erase("weight_scale");
  EXPECT_TRUE(Fails(Open(), kNotFound, "gate_proj.weight_scale` is missing"));
  UseInt4(2, {{"group_size", "0"}});
  EXPECT_TRUE(Fails(Open(), kDataLoss, "group_size"));
  UseInt4(2, {{"group_size", "32"}});
  Stored("weight") = Filled("BF16", kRows, kCols, 0);
  EXPECT_TRUE(Fails(Open(), kDataLoss, "gate_proj.weight_packed", "beside"));
  Erase("weight");
  Erase("weight_packed");
  EXPECT_TRUE(Fails(Open(), kNotFound, "gate_proj.weight_packed` is missing"));
}

TEST_F(Quantization, RefusesOtherKindsOfInt4) {
  UseInt4(2, {{"group_size", "48"}});
  EXPECT_TRUE(Fails(Open(), kUnsupported, "gate_proj", "groups of 48"));
  for (const auto& [key, value] : JsonMembers{{"symmetric", "false"},
                                              {"num_bits", "8"},
                                              {"type", R"("float")"},
                                              {"strategy", R"("tensor")"}}) {
    UseInt4(2, {{"group_size", "32"}, {key, value}});
    EXPECT_TRUE(Fails(Open(), kUnsupported, key, value));
  }
  UseInt4(2, {{"group_size", "32"}});
  Stored("weight_zero_point") = Filled("I32", kRows / 8, 2, 0x88);
  EXPECT_TRUE(IsOk(Open()));
  Stored("weight_g_idx") = {"I32", {kCols}, std::string(4 * kCols, '\0')};
  EXPECT_TRUE(Fails(Open(), kUnsupported, "weight_g_idx"));
  Stored("weight_packed").dtype = "U32";
  EXPECT_TRUE(Fails(Open(), kUnsupported, "weight_packed", "U32"));
}

TEST_F(Quantization, Mxfp4HasTwoSpellings) {
  Declare(
      CompressedTensors("mxfp4-pack-quantized", {{"type", R"("float")"}, {"group_size", "32"}}));
  StoreMxfp4("weight_packed");
  EXPECT_EQ(ValueAt(95, 62), 2);
  EXPECT_EQ(ValueAt(95, 63), -24);
  Declare(Quark(kQuarkMxfp4));  // Its "reorder" does not apply to FP4.
  StoreMxfp4("weight", "F8_E8M0");
  EXPECT_EQ(ValueAt(0, 0), 2);
  EXPECT_EQ(ValueAt(0, 1), -24);
}

TEST_F(Quantization, Mxfp4MustAgreeWithItsConfig) {
  UseInt4(2, {{"group_size", "32"}});
  StoreMxfp4("weight_packed");
  EXPECT_TRUE(Fails(Open(), kDataLoss, "gate_proj.weight_packed", "MXFP4", "INT4"));
  EXPECT_TRUE(
      Fails(OpenDeclaring(CompressedTensors("mxfp4-pack-quantized", {{"group_size", "16"}})),
            kUnsupported, "group_size"));
  Declare(CompressedTensors("mxfp4-pack-quantized", {}));
  Stored("weight_global_scale") = Scalar(2);
  EXPECT_TRUE(Fails(Open(), kUnsupported, "gate_proj.weight_global_scale"));
  Stored("weight_scale") = Filled("U8", kRows, kCols / 16, 127);
  EXPECT_TRUE(Fails(Open(), kDataLoss, "gate_proj.weight_scale`", "[96, 4]", "[96, 2]"));
  Stored("weight_scale") = Scales({kRows, 2});
  EXPECT_TRUE(Fails(Open(), kDataLoss, "gate_proj.weight_scale`", "F32"));
  Erase("weight_scale");
  EXPECT_TRUE(Fails(Open(), kNotFound, "gate_proj.weight_scale` is missing"));
}

TEST_F(Quantization, W4A8HasBothScalesAndEitherTypeOfWord) {
  UseW4A8();
  EXPECT_EQ(ValueAt(0, 1), -0.5);
  Stored("weight").dtype = "U32";
  Stored("weight_scale").shape = {1};
  EXPECT_EQ(ValueAt(39, 63), -3 * 40 * 0.5);
}

TEST_F(Quantization, W4A8MustAgreeWithItsConfig) {
  UseW4A8();
  EXPECT_TRUE(Fails(OpenDeclaring(Quark(kQuarkW4A8, {{"export", R"({"pack_method": "order"})"}})),
                    kUnsupported, "pack_method", "\"order\""));
  EXPECT_TRUE(
      Fails(OpenDeclaring(Quark(kQuarkW4A8, {{"export", "{}"}})), kDataLoss, "pack_method"));
  EXPECT_TRUE(Fails(OpenDeclaring(Quark(kQuarkMxfp4)), kDataLoss, "gate_proj.weight`", "W4A8"));
  Erase("weight_scale");
  EXPECT_TRUE(Fails(Open(), kNotFound, "gate_proj.weight_scale` is missing"));
  Stored("weight_scale") = Scales({kRows});
  EXPECT_TRUE(Fails(Open(), kDataLoss, "gate_proj.weight_scale`", "[96]"));
  Stored("weight_scale_2") = Scalar(1);
  EXPECT_TRUE(Fails(Open(), kDataLoss, "gate_proj.weight_scale_2`", "[]"));
}

TEST_F(Quantization, TheConfigAtTheTopComesFirst) {
  UseInt4(2, {{"group_size", "32"}});
  model.config["text_config"] = JsonObject(model.config);
  EXPECT_TRUE(IsOk(OpenDeclaring("{}")));
  UseW4A8();
  EXPECT_EQ(ValueAt(0, 1), -0.5);
}

TEST_F(Quantization, AnExclusionListGivesAtMostANote) {
  const auto notes = [&](const std::string& ignore) {
    UseInt4(2, {{"group_size", "32"}}, ignore);
    return Open()->notes;
  };
  EXPECT_THAT(notes(R"(["lm_head", "re:.*self_attn", "re:layers", "model.layers.0", 7])"),
              ElementsAre());
  for (const char* ignore : {R"(["model.layers.0.mlp.gate_proj"])", R"(["re:.*mlp", "re:model"])",
                             R"(["*.layers.[!1].mlp.?ate*"])"}) {
    EXPECT_THAT(notes(ignore), ElementsAre(HasSubstr(kModule))) << ignore;
  }
  EXPECT_THAT(notes(R"(["re:("])"), ElementsAre(HasSubstr("invalid")));
  EXPECT_THAT(notes(R"(["re:(.*.*)*\\d{3}"])"), ElementsAre(HasSubstr("too much work")));
}

TEST_F(Quantization, RefusesOtherFormatsByTheirConfigs) {
  for (const auto& [words, config] : JsonMembers{
           {"awq", R"({"quant_method": "awq"})"},
           {"gptq", R"({"quant_method": "gptq"})"},
           {"w4afp8", R"({"quant_method": "w4afp8"})"},
           {"quant_method` is missing", R"({"bits": 4})"},
           {"NVFP4_AWQ", R"({"quant_method": "modelopt", "quant_algo": "NVFP4_AWQ"})"},
           {"e5m2", R"({"quant_method": "fp8", "fmt": "e5m2"})"},
           {"int-quantized", CompressedTensors("int-quantized", {{"num_bits", "8"}})},
           {"uint4", Quark(R"({"dtype": "uint4", "qscheme": "per_group", "group_size": 128})")},
           {"weight[1].qscheme",
            Quark(R"([{"dtype": "fp8_e4m3"}, {"dtype": "int4", "qscheme": "per_group"}])")},
           {"online_r1_rotation",
            Quark(kQuarkMxfp4, {{"algo_config", R"([{"online_r1_rotation": true}])"}})},
           {"fake_quantized",
            Quark(kQuarkMxfp4, {{"export", R"({"weight_format": "fake_quantized"})"}})},
           {"transform_config", R"({"quant_method": "compressed-tensors",
                                    "transform_config": {"config_groups": {}}})"}}) {
    EXPECT_TRUE(Fails(OpenDeclaring(config), kUnsupported, words));
  }
  EXPECT_TRUE(Fails(OpenWith({{"quantization", R"({"bits": 4})"}}), kUnsupported, "MLX"));
  WriteFile(dir / "quant_model_description.json", "{}");
  EXPECT_TRUE(Fails(Open(), kUnsupported, "ModelSlim"));
}

TEST_F(Quantization, RefusesOtherFormatsByTheirTensors) {
  Store({{"qweight", Filled("I32", kCols / 8, kRows, 0)}});
  EXPECT_TRUE(Fails(Open(), kUnsupported, "gate_proj.qweight", "GPTQ"));
  Store({{"weight", Filled("U32", kRows, kCols / 8, 0)}, {"scales", Scales({kRows, 1})}});
  EXPECT_TRUE(Fails(Open(), kUnsupported, "gate_proj.scales", "MLX"));
  Store({{"weight", Filled("I8", kRows, kCols, 0)}, {"weight_scale", Scales({kRows, 1})}});
  EXPECT_TRUE(Fails(Open(), kUnsupported, "gate_proj.weight`", "I8"));
  Stored("weight") = Filled("BF16", kRows, kCols, 0);
  EXPECT_TRUE(Fails(Open(), kUnsupported, "gate_proj.weight_scale`"));
}

}  // namespace
}  // namespace kimi::test
