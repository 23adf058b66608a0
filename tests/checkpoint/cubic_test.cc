#include <cmath>

#include "checkpoint/cubic_targets.h"
#include "checkpoint/quantized.h"
#include "encoding/cubic.h"

namespace kimi::test {
namespace {

using testing::FieldsAre;
using Texts = std::vector<std::string>;

constexpr const char* kUp = "lm.layers.3.mlp.up_proj";

// The name of the module's group, or "" for none. Groups are named by their place, from 0.
Result<std::string> GroupOf(const std::vector<Texts>& targets, const Texts& ignore = {},
                            const std::string& module = kUp,
                            ModuleClass module_class = ModuleClass::kLinear) {
  QuantizationConfig config{.excluded = ignore};
  for (const Texts& list : targets) {
    config.cubic_groups.push_back({std::to_string(config.cubic_groups.size()), list});
  }
  Result<CubicTargets> compiled = CubicTargets::Compile(config, "config.json");
  if (!compiled.ok()) return compiled.status();
  const Result<const CubicGroup*> group = compiled->GroupOf(module, module_class);
  if (!group.ok()) return group.status();
  return *group != nullptr ? (*group)->name : "";
}

TEST(CubicTargets, RankDecidesAndOrderDoesNot) {
  const Texts best_first = {kUp,
                            "re:^.*layers.*proj",
                            R"(re:lm\.layers\.3\.mlp\.up_proj)",
                            R"(re:.*\.mlp\.up_proj)",
                            "re:.*up_proj",
                            R"(re:.*\.layers\.3\..*\.up_proj)",
                            "Linear"};
  for (std::size_t better = 0; better < best_first.size(); ++better) {
    for (std::size_t worse = better + 1; worse < best_first.size(); ++worse) {
      EXPECT_EQ(*GroupOf({{best_first[better]}, {best_first[worse]}}), "0") << best_first[better];
      EXPECT_EQ(*GroupOf({{best_first[worse]}, {best_first[better]}}), "1") << best_first[better];
    }
  }
}

TEST(CubicTargets, ATargetMatchesTheWholeNameAndAnExclusionItsStart) {
  EXPECT_EQ(*GroupOf({{"re:.*mlp", "re:layers.*", "lm.layers"}}), "");
  EXPECT_EQ(*GroupOf({{"re:.*(?:up|up_proj)"}}), "0");
  EXPECT_EQ(*GroupOf({{kUp}}, {"re:.*mlp"}), "");
  EXPECT_EQ(*GroupOf({{kUp}}, {kUp}), "");
  EXPECT_EQ(*GroupOf({{kUp}}, {"re:layers", "lm.layers", "Linear", "*"}), "0");
}

TEST(CubicTargets, PatternsAreAlsoTriedAfterADot) {
  EXPECT_EQ(*GroupOf({{R"(re:.*\.lm_head)"}}, {}, "lm_head", ModuleClass::kHead), "0");
  EXPECT_EQ(*GroupOf({{"lm_head"}}, {R"(re:\.lm)"}, "lm_head", ModuleClass::kHead), "");
}

TEST(CubicTargets, FusedNamesCount) {
  EXPECT_EQ(*GroupOf({{"re:.*proj"}, {"lm.layers.3.mlp.gate_up_proj"}}), "1");
  EXPECT_EQ(*GroupOf({{"Linear"}}, {"re:.*gate_up"}), "");
  for (const char* module : {"a.q_a_proj", "a.kv_a_proj_with_mqa"}) {
    EXPECT_EQ(*GroupOf({{"a.fused_qkv_a_proj"}}, {}, module), "0");
  }
  EXPECT_EQ(*GroupOf({{"a.fused_qkv_a_proj"}}, {}, "a.q_b_proj"), "");
}

TEST(CubicTargets, OnlyLinearsAreLinear) {
  using enum ModuleClass;
  for (const auto& [name, module_class] :
       {std::pair("FusedMoE", kExperts), std::pair("RoutedExperts", kExperts),
        std::pair("VocabParallelEmbedding", kEmbedding), std::pair("ParallelLMHead", kHead)}) {
    EXPECT_EQ(*GroupOf({{"Linear"}, {name}}, {}, "a", module_class), "1");
    EXPECT_EQ(*GroupOf({{name}}), "");
  }
}

TEST(CubicTargets, ATieBetweenTheBestIsAnError) {
  EXPECT_TRUE(Fails(GroupOf({{"Linear"}, {"Linear"}}), kDataLoss, "`0` and `1`", kUp));
  EXPECT_TRUE(Fails(GroupOf({{"re:.*proj"}, {"re:lm.l.*"}}), kDataLoss, "`0` and `1`"));
  EXPECT_TRUE(Fails(GroupOf({{kUp}, {"lm.layers.3.mlp.gate_up_proj"}}), kDataLoss, "equally"));
  EXPECT_EQ(*GroupOf({{"re:.*proj", "re:lm.l.*"}}), "0");
  EXPECT_EQ(*GroupOf({{"re:.*proj"}, {"re:lm.l.*"}, {"re:.*_proj"}}), "2");
}

TEST(CubicTargets, UnsoundPatternsAreErrors) {
  EXPECT_TRUE(Fails(GroupOf({{"re:[a"}}), kDataLoss, "config.json", "`[a`"));
  EXPECT_TRUE(Fails(GroupOf({{kUp}}, {"re:" + std::string(10000, '(')}), kDataLoss, "invalid"));
  EXPECT_TRUE(Fails(GroupOf({{"re:(*UTF)a"}}), kDataLoss, "invalid"));
  EXPECT_TRUE(Fails(GroupOf({{R"(re:(.*.*)*\d)"}}), kUnsupported, "too much work"));
  EXPECT_FALSE(GroupOf({{"re:((?1))"}}).ok());
  // Each of these passes alone.
  const std::string slow = R"(re:.*.*.*.*\d)";
  EXPECT_EQ(*GroupOf({{slow}}), "");
  EXPECT_TRUE(Fails(GroupOf({Texts(2000, slow)}), kUnsupported, "too much work"));
}

class Cubic : public QuantizedFixture {
 protected:
  // With one group, "g".
  void Target(const std::string& target, JsonMembers weights = {}, JsonMembers rest = {}) {
    weights.insert({{"num_bits", "3"}, {"group_size", "32"}});
    const std::string group =
        JsonObject({{"targets", "[\"" + target + "\"]"}, {"weights", JsonObject(weights)}});
    rest.insert({{"quant_method", R"("cubic")"},
                 {"format", R"("cubic-pack-quantized")"},
                 {"config_groups", JsonObject({{"g", group}})}});
    Declare(JsonObject(rest));
  }

  // All 3-bit codes are -1, and the curves are (0, 0), so that a value is its scale over -27.
  void StoreLegacy(const std::string& module, Index rows, Index cols, Tile tile = {1, 32}) {
    const Index tile_rows = rows / tile.rows;
    const Index tiles = CeilDiv(cols, tile.cols);
    Store({{"weight_packed", Filled("U8", rows, CeilDiv(3 * cols, 8), 0xFF)},
           {"weight_scale", Scales({tile_rows, tiles})},
           {"weight_a", Filled("F16", tile_rows, tiles, 0)},
           {"weight_b", Filled("F16", tile_rows, tiles, 0)}},
          module);
  }

  // Part p has p + 1 for each global value.
  void UseCompact(const std::string& module, Index parts) {
    Target("re:.*0.mlp.gate(_up)?_proj",
           {{"metadata_format", R"("int8-scale-int4-ab-global-fp32")"},
            {"scale_dtype", R"("torch.int8")"},
            {"param_dtype", R"("packed_int4")"}});
    Store({{"weight_packed", Filled("U8", parts * kRows, 24, 0xFF)},
           {"weight_scale", Filled("I8", parts * kRows, 2, 100)},
           {"weight_ab", Filled("U8", parts * kRows, 2, 0x2C)},
           {"weight_scale_global", Scales({parts})},
           {"weight_a_global", Scales({parts})},
           {"weight_b_global", Scales({parts})}},
          module);
  }

  void StoreExperts(Tile tile) {
    for (int e = 0; e < 6; ++e) {
      const std::string expert = "model.layers.1.mlp.experts." + std::to_string(e);
      StoreLegacy(expert + ".gate_proj", 32, 64, tile);
      StoreLegacy(expert + ".up_proj", 32, 64, tile);
      StoreLegacy(expert + ".down_proj", 64, 32, tile);
    }
  }
};

TEST_F(Cubic, GroupsHaveTwoDimensionsAndRowsMayBeRagged) {
  model = TinyK2({.dense_width = 43});
  Target("model.layers.0.mlp.down_proj", {{"group_size", "[4, 16]"}});
  StoreLegacy("model.layers.0.mlp.down_proj", 64, 43, {4, 16});
  const Checkpoint checkpoint = *Open(3);
  const std::vector<float> values = Values(checkpoint.weights.layers[0].dense.down);
  EXPECT_FLOAT_EQ(values[3 * 43 + 42], -3.0F / 27);
  EXPECT_FLOAT_EQ(values[4 * 43], -4.0F / 27);

  Target("model.layers.0.mlp.down_proj", {{"group_size", "[5, 16]"}});
  EXPECT_TRUE(Fails(Open(), kDataLoss, "down_proj.weight_packed", "64 rows"));
}

TEST_F(Cubic, TheEmbeddingAndATiedHeadMayBePacked) {
  model.config["tie_word_embeddings"] = "true";
  Target("re:.*(embed_tokens|lm_head)");
  StoreLegacy("model.embed_tokens", 96, 64);
  StoreLegacy("lm_head", 96, 64);
  for (auto& [name, tensor] : std::exchange(model.tensors, {})) {
    model.tensors["language_model." + name] = tensor;
  }
  const Checkpoint checkpoint = *Open();
  EXPECT_EQ(checkpoint.weights.embedding.encoding, Encoding::kCubic3);
  EXPECT_NE(checkpoint.weights.head.data, checkpoint.weights.embedding.data);
}

TEST_F(Cubic, ExpertsShareOneSchemeOfWholeGroups) {
  Target("model.layers.1.mlp.experts");
  StoreExperts({1, 32});
  EXPECT_EQ(Open()->weights.layers[1].experts[5].down.encoding, Encoding::kCubic3);
  Target("FusedMoE", {{"group_size", "64"}});
  StoreExperts({1, 64});
  EXPECT_TRUE(Fails(Open(), kDataLoss, "experts.0.down_proj.weight_packed", "whole groups"));
}

TEST_F(Cubic, ARouterMayStayPlain) {
  Target("model.layers.1.mlp.gate");
  EXPECT_TRUE(IsOk(Open()));
}

TEST_F(Cubic, CompactMetadataBelongsToOneMatrix) {
  UseCompact("model.layers.0.mlp.up_proj", 1);
  UseCompact(kModule, 1);
  Stored("weight_scale_global") = Scalar(0.5);
  const Checkpoint checkpoint = *Open();
  EXPECT_THAT(CubicTileAt(checkpoint.weights.layers[0].dense.gate, 0, 0), FieldsAre(50, -3, 2));
  EXPECT_THAT(CubicTileAt(checkpoint.weights.layers[0].dense.up, 0, 0), FieldsAre(100, -3, 2));
  Stored("weight_b_global") = Scalar(NAN);
  const TempDir other;
  model.Write(other.path());
  EXPECT_TRUE(Fails(OpenCheckpoint(other.path()), kDataLoss, "gate_proj.weight_b_global"));
}

TEST_F(Cubic, AFusedMatrixHasGlobalsForEachPart) {
  Store({});
  Store({}, "model.layers.0.mlp.up_proj");
  UseCompact("model.layers.0.mlp.gate_up_proj", 2);
  const Checkpoint checkpoint = *Open();
  const FfnWeights& dense = checkpoint.weights.layers[0].dense;
  EXPECT_EQ(dense.up.data, dense.gate.Row(kRows));
  EXPECT_THAT(CubicTileAt(dense.gate, 95, 0), FieldsAre(100, -3, 2));
  EXPECT_THAT(CubicTileAt(dense.up, 0, 0), FieldsAre(200, -7, 4));
}

TEST_F(Cubic, FusedAttentionHasPartsOfTwoSizes) {
  Target("model.layers.0.self_attn.fused_qkv_a_proj");
  Store({}, "model.layers.0.self_attn.q_a_proj");
  Store({}, "model.layers.0.self_attn.kv_a_proj_with_mqa");
  StoreLegacy("model.layers.0.self_attn.fused_qkv_a_proj", 48 + 40, 64);
  const Checkpoint checkpoint = *Open();
  const Matrix& latent = checkpoint.weights.layers[0].attention.latent_down;
  EXPECT_EQ(latent.rows, 40);
  EXPECT_EQ(CubicTileAt(latent, 0, 0).scale, 2 * 48 + 1);
}

TEST_F(Cubic, E5m9HasFourCurves) {
  Target(kModule, {{"metadata_format", R"("e5m9-scale-curve2-tensor-fp16")"},
                   {"scale_dtype", R"("uint16")"},
                   {"param_dtype", R"("curve2_tensor_fp16")"}});
  const std::string curves = BytesOf<std::uint16_t>({0, 0, 0x3800, 0});
  Store({{"weight_packed", Filled("U8", kRows, 24, 0xFF)},
         {"weight_metadata", {"U16", {kRows, 2}, BytesOf(std::vector<std::uint16_t>(192, 0x9E00))}},
         {"weight_curve_a", {"F16", {1, 4}, curves}},
         {"weight_curve_b", {"F16", {4}, curves}}});
  EXPECT_THAT(CubicTileAt(Open()->weights.layers[0].dense.gate, 95, 63), FieldsAre(1, 0.5, 0.5));
  Stored("weight_curve_b") = Filled("F16", 2, 4, 0);
  EXPECT_TRUE(Fails(Open(), kDataLoss, "gate_proj.weight_curve_b", "[2, 4]"));
}

TEST_F(Cubic, TensorsMustAgreeWithTheConfig) {
  Target(kModule);
  EXPECT_TRUE(Fails(Open(), kDataLoss, "gate_proj.weight`", "not packed", "`g`"));
  StoreLegacy(kModule, kRows, kCols);
  Target(kModule, {}, {{"ignore", R"(["re:.*mlp"])"}});
  EXPECT_TRUE(Fails(Open(), kDataLoss, "gate_proj.weight_packed", "ignores"));
  Target(kModule, {{"num_bits", "4"}});
  EXPECT_TRUE(Fails(Open(), kDataLoss, "gate_proj.weight_packed", "[96, 24]", "[96, 32]"));
  Target(kModule, {{"group_size", "16"}});
  EXPECT_TRUE(Fails(Open(), kDataLoss, "gate_proj.weight_scale", "[96, 2]", "[96, 4]"));
  Target(kModule);
  Stored("weight_b").dtype = "BF16";
  EXPECT_TRUE(Fails(Open(), kDataLoss, "gate_proj.weight_b", "BF16"));
  Erase("weight_a");
  EXPECT_TRUE(Fails(Open(), kNotFound, "gate_proj.weight_a` is missing"));
}

TEST_F(Cubic, TheConfigMustBeSound) {
  for (const auto& [key, value] :
       std::vector<std::pair<std::string, std::string>>{{"num_bits", "0"},
                                                        {"num_bits", "9"},
                                                        {"group_size", "0"},
                                                        {"group_size", "[32]"},
                                                        {"group_size", "null"},
                                                        {"metadata_format", R"("int4")"},
                                                        {"scale_dtype", R"("torch.int8")"},
                                                        {"param_dtype", R"("bfloat16")"},
                                                        {"reserved_code", R"("binary")"},
                                                        {"packing", R"("interleaved")"}}) {
    Target("nothing", {{key, value}});
    EXPECT_THAT(Open().status().message(), testing::HasSubstr("g.weights." + key)) << value;
  }
  Target("nothing",
         {{"metadata_format", R"("e5m9-scale-curve2-tensor-fp16")"}, {"curve_count", "2"}});
  EXPECT_TRUE(Fails(Open(), kUnsupported, "curve_count"));
  Target("nothing", {}, {{"format", R"("pack-quantized")"}});
  EXPECT_TRUE(Fails(Open(), kUnsupported, "format"));
  Target("nothing", {}, {{"config_groups", "{}"}});
  EXPECT_TRUE(Fails(Open(), kDataLoss, "config_groups"));
  Target("nothing", {},
         {{"config_groups", R"({"g": {"weights": {"num_bits": 1, "group_size": 1}}})"}});
  EXPECT_TRUE(Fails(Open(), kDataLoss, "targets"));
}

TEST_F(Cubic, ItsConfigInTheTextModelComesFirst) {
  Target(kModule, {}, {{"layer_bit_schedule", R"([{"num_bits": 8}])"}});
  StoreLegacy(kModule, kRows, kCols);
  model.config["text_config"] = JsonObject(model.config);
  Declare(R"({"quant_method": "fp8"})");
  EXPECT_FLOAT_EQ(ValueAt(1, 63), -4.0F / 27);
}

}  // namespace
}  // namespace kimi::test
