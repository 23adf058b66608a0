#include <numeric>

#include "checkpoint/fixtures.h"

namespace kimi::test {
namespace {

// Quantises one module, of 96 rows by 64 columns, so that each value equals its scale.
class Quantization : public SafetensorsFixture {
 protected:
  static constexpr Index kRows = 96;
  static constexpr Index kCols = 64;

  StoredTensor& Stored(const char* name) { return model.tensors[module_ + name]; }
  void Erase(const char* name) { model.tensors.erase(module_ + name); }

  // Counts up from 1.
  static StoredTensor Scales(Index rows, Index cols) {
    std::vector<float> values(rows * cols);
    std::iota(values.begin(), values.end(), 1.0F);
    return {"F32", {rows, cols}, BytesOf(values)};
  }

  void UseFp8() {
    model.config["quantization_config"] =
        R"({"quant_method": "fp8", "weight_block_size": [64, 48]})";
    Stored("weight") = {"F8_E4M3", {kRows, kCols}, std::string(kRows * kCols, '\x38')};
    Stored("weight_scale_inv") = Scales(2, 2);
  }

  void UseInt4(Index groups, JsonMembers weights) {
    weights.insert({{"num_bits", "4"}, {"type", R"("int")"}, {"strategy", R"("group")"}});
    model.config["quantization_config"] =
        JsonObject({{"quant_method", R"("compressed-tensors")"},
                    {"format", R"("pack-quantized")"},
                    {"config_groups", R"({"g": {"weights": )" + JsonObject(weights) + "}}"}});
    Erase("weight");
    Stored("weight_packed") = {"I32", {kRows, kCols / 8}, std::string(kRows * kCols / 2, '\x99')};
    Stored("weight_scale") = Scales(kRows, groups);
    Stored("weight_shape") = {"I32", {2}, std::string(8, '\0')};  // Never read.
  }

  float ValueAt(Index row, Index col) {
    return Values(Open(3)->weights.layers[0].dense.gate).at(row * kCols + col);
  }

 private:
  std::string module_ = "model.layers.0.mlp.gate_proj.";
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
  EXPECT_TRUE(Fails(OpenWith({{"quantization_config", "null"}}), kDataLoss, "gate_proj", "FP8"));
  Stored("weight_scale_inv") = Scales(1, 2);
  EXPECT_TRUE(Fails(Open(), kDataLoss, "weight_scale_inv", "[1, 2]", "[2, 2]"));
  Stored("weight_scale_inv") = {"F8_E8M0", {2, 2}, "1234"};
  EXPECT_TRUE(Fails(Open(), kUnsupported, "weight_scale_inv", "F8_E8M0"));
  Erase("weight_scale_inv");
  EXPECT_TRUE(Fails(Open(), kNotFound, "gate_proj.weight_scale_inv` is missing"));
  EXPECT_TRUE(Fails(OpenWith({{"quantization_config",
                               R"({"quant_method": "fp8", "weight_block_size": [0, 128]})"}}),
                    kDataLoss, "weight_block_size"));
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
  EXPECT_TRUE(Fails(OpenWith({{"quantization_config", "null"}}), kDataLoss, "gate_proj", "INT4"));
  Erase("weight_scale");
  EXPECT_TRUE(Fails(Open(), kNotFound, "gate_proj.weight_scale` is missing"));
  UseInt4(2, {{"group_size", "0"}});
  EXPECT_TRUE(Fails(Open(), kDataLoss, "group_size"));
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
  Stored("weight_g_idx") = {"I32", {kCols}, std::string(4 * kCols, '\0')};
  EXPECT_TRUE(Fails(Open(), kUnsupported, "weight_g_idx"));
  Stored("weight_packed").dtype = "U32";
  EXPECT_TRUE(Fails(Open(), kUnsupported, "weight_packed", "U32"));
}

TEST_F(Quantization, RefusesOtherFormatsByName) {
  for (const auto& [words, config] :
       JsonMembers{{"awq", R"({"quant_method": "awq"})"},
                   {"NVFP4", R"({"quant_method": "modelopt", "quant_algo": "NVFP4"})"},
                   {"weight_block_size", R"({"quant_method": "fp8"})"},
                   {"e5m2", R"({"quant_method": "fp8", "fmt": "e5m2"})"},
                   {"mxfp4", R"({"quant_method": "compressed-tensors", "format": "pack-quantized",
                         "config_groups": {"g": {"format": "mxfp4-pack-quantized"}}})"},
                   {"transform_config", R"({"quant_method": "compressed-tensors",
                                    "transform_config": {"config_groups": {}}})"}}) {
    EXPECT_TRUE(Fails(OpenWith({{"quantization_config", config}}), kUnsupported, words));
  }
  EXPECT_TRUE(Fails(OpenWith({{"quantization", R"({"bits": 4})"}}), kUnsupported, "MLX"));
  WriteFile(dir / "hf_quant_config.json", R"({"quantization": {"quant_algo": "NVFP4"}})");
  EXPECT_TRUE(Fails(Open(), kUnsupported, "hf_quant_config.json", "NVFP4"));
}

}  // namespace
}  // namespace kimi::test
