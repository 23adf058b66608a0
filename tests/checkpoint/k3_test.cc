// The settings and tensors of K3, K3.1 and Kimi-Linear.
#include "checkpoint/fixtures.h"

namespace kimi::test {
namespace {

class K3Config : public SafetensorsFixture {
 protected:
  K3Config() { model = TinyK3(); }

  // With one key of a section replaced.
  Result<Checkpoint> OpenWithin(const std::string& section, const std::string& key,
                                const std::string& value) {
    std::string text = model.config.at(section);
    if (const auto at = text.find('"' + key + '"'); at != std::string::npos) text[at + 1] = '_';
    return OpenWith({{section, text.insert(1, '"' + key + "\": " + value + ", ")}});
  }
};

class K3Gguf : public GgufFixture {
 protected:
  K3Gguf() { model = TinyK3Gguf(); }
};

TEST_F(K3Config, GivesTheSpec) {
  using enum Mixer;
  const ModelSpec expected{
      .vocab_size = 96,
      .hidden_size = 64,
      .dense_width = 96,
      .max_context = 256,
      .norm_epsilon = 1e-5F,
      .mla = {3, 48, 32, 16, 8, 24, {.rotates = false}, true},
      .moe = {7, 2, 32, 32, 1, 1, true, 2.5F, 32, true},
      .layers = {{false, kKda}, {true, kKda}, {true, kSparseMla}, {true, kKda}},
      .eos_tokens = {2},
      .indexer = {8, 16, 40, 1e-5F},
      .kda = {3, 32, 4, -5, true},
      .activation = {1.5F, 2.5F},
      .residual_block = 3};
  EXPECT_EQ(Numbers(Open()->spec), Numbers(expected));
}

TEST_F(K3Config, FeaturesFollowKeysAndNotTheType) {
  const std::vector<double> expected = Numbers(Open()->spec);
  EXPECT_EQ(Numbers(OpenWith({{"model_type", R"("kimi_k2")"}})->spec), expected);
  EXPECT_EQ(OpenWith({{"activation_situ_linear_beta", "null"}})->spec.activation,
            (Activation{1.5F, 0}));
  EXPECT_EQ(OpenWith({{"hidden_act", R"("silu")"}})->spec.activation, Activation());
  EXPECT_FALSE(OpenWithin("linear_attn_config", "gate_lower_bound", "null")->spec.kda.bounded());

  EXPECT_EQ(OpenWithin("dsa_config", "index_norm_eps", "1e-6")->spec.indexer.norm_epsilon, 1e-6F);

  model = TinyK3({.k3 = false});
  const Checkpoint linear = OpenWith({{"model_type", R"("kimi_k3")"}}).value();
  EXPECT_EQ(linear.spec.residual_block, 0);
  EXPECT_EQ(linear.spec.max_context, 256);
}

TEST_F(K3Config, AFeatureThatIsOffLeavesNoTensorIgnored) {
  for (const auto& [key, tensor] : JsonMembers{{"mla_use_output_gate", "g_proj"},
                                               {"attn_res_block_size", "_res_"},
                                               {"latent_moe_use_norm", "routed_expert_norm"},
                                               {"dsa_config", "indexer"}}) {
    EXPECT_TRUE(Fails(OpenWith({{key, "null"}}), kUnsupported, tensor, "has no place"));
  }
}

TEST_F(K3Config, BadSettingsAreNamed) {
  struct Change {
    const char* section;
    const char* key;
    const char* value;
    ErrorCode code;
  };
  constexpr const char* kKda = "linear_attn_config";
  for (const auto& [section, key, value, code] : std::vector<Change>{
           {kKda, "kda_layers", "[0, 1, 3]", kDataLoss},
           {kKda, "kda_layers", "null", kDataLoss},
           {kKda, "full_attn_layers", "[2, 3]", kDataLoss},
           {kKda, "gate_lower_bound", "0", kDataLoss},
           {kKda, "gate_lower_bound", "-1e99", kDataLoss},
           {kKda, "head_dim", "null", kDataLoss},
           {"dsa_config", "dsa_layers", "[2]", kDataLoss},
           {"dsa_config", "index_k_norm_type", "null", kUnsupported},
           {"dsa_config", "index_rope_dim", "8", kUnsupported},
           {"dsa_config", "index_topk_freq", "4", kUnsupported},
       }) {
    EXPECT_TRUE(Fails(OpenWithin(section, key, value), code, section, key)) << value;
  }
  EXPECT_TRUE(Fails(OpenWithin(kKda, "short_conv_kernel_size", "0"), kDataLoss, "convolutions"));
  EXPECT_TRUE(Fails(OpenWithin("dsa_config", "index_topk", "0"), kDataLoss, "indexer's top-k"));
  EXPECT_TRUE(Fails(OpenWith({{"q_lora_rank", "null"}}), kDataLoss, "indexer"));
  EXPECT_TRUE(Fails(OpenWith({{"activation_situ_beta", "0"}}), kDataLoss, "situ_beta"));
  EXPECT_TRUE(
      Fails(OpenWith({{"moe_router_activation_func", R"("softmax")"}}), kUnsupported, "softmax"));
}

TEST_F(K3Config, AModelMayBeCutShortWithoutItsLists) {
  const Checkpoint checkpoint = OpenWith({{"num_hidden_layers", "2"}}).value();
  EXPECT_EQ(checkpoint.spec.CountLayers(Mixer::kKda), 2);
  EXPECT_EQ(checkpoint.spec.indexer, IndexerSpec());
}

TEST_F(K3Config, RatesAreOneForEachHead) {
  EXPECT_EQ(Open()->weights.layers[0].kda.vectors.rates.cols, 3);
  model.tensors.at("model.layers.0.self_attn.A_log") =
      model.tensors.at("model.layers.0.self_attn.dt_bias");
  EXPECT_TRUE(Fails(Open(), kDataLoss, "A_log", "[96]", "[3]"));
}

TEST_F(K3Gguf, GivesTheSameSpecAsAConfig) {
  for (const TinyK3Options& options :
       {TinyK3Options{}, TinyK3Options{.top_k = 0}, TinyK3Options{.k3 = false}}) {
    const TempDir folder;
    TinyK3(options).Write(folder.path());
    model = TinyK3Gguf(options);
    EXPECT_EQ(Numbers(Open()->spec), Numbers(OpenCheckpoint(folder.path())->spec));
  }
}

TEST_F(K3Gguf, ReadsFusedInputs) {
  const std::vector<float> expected = Values(*Open());
  GgufTensor fused{GgufTensor::kBf16, {288, 64}};
  for (const char* part : {"q", "k", "v"}) {
    fused.data +=
        model.tensors.extract(std::string("blk.1.attn_") + part + ".weight").mapped().data;
  }
  model.tensors["blk.1.attn_qkv.weight"] = fused;
  EXPECT_EQ(Values(*Open()), expected);
}

TEST_F(K3Gguf, NoKeyOfK3IsMissedInSilence) {
  model.keys.erase("kimi-k31.kda.gate_lower_bound");
  EXPECT_THAT(Open()->notes, testing::ElementsAre(testing::HasSubstr("gate_lower_bound")));
  for (const std::string key : {"activation.situ_linear_beta", "activation.situ_beta"}) {
    model.keys.erase("kimi-k31." + key);
    EXPECT_TRUE(Fails(Open(), kDataLoss, key, "missing"));
  }
}

TEST_F(K3Gguf, DamageIsNamed) {
  EXPECT_TRUE(Fails(OpenWith("kimi-k31.attention.head_count_kv", GgufU32(1)), kDataLoss,
                    "head_count_kv", "each layer"));
  model.tensors.erase("blk.0.ssm_g.weight");
  EXPECT_TRUE(Fails(Open(), kNotFound, "blk.0.ssm_g.weight"));
}

}  // namespace
}  // namespace kimi::test
