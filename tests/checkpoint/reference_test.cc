// Files that other programs wrote.
#include <algorithm>
#include <cmath>

#include "checkpoint/cubic_targets.h"
#include "checkpoint/fixtures.h"
#include "checkpoint/json.h"
#include "checkpoint/quantization_config.h"
#include "checkpoint/vocabulary.h"

namespace kimi::test {
namespace {

class Reference : public testing::Test {
 protected:
  void SetUp() override {
    const std::optional<std::filesystem::path> data = ReferenceData();
    if (!data) GTEST_SKIP() << "KIMI_REFERENCE_DATA is not set";
    root = *data;
  }

  Result<QuantizationConfig> Classify(const std::string& folder) const {
    const std::filesystem::path path = root / folder / "config.json";
    return ReadQuantizationConfig(root / folder, Settings(path, *ReadJsonFile(path)));
  }

  std::filesystem::path root;
};

TEST_F(Reference, SupportedCheckpointsOpenWithFiniteWeights) {
  for (const char* name : {"arch/k2",
                           "arch/k2-groups",
                           "arch/k25-text",
                           "arch/k3",
                           "arch/k31",
                           "arch/kimi-linear",
                           "arch/moonlight",
                           "k3/cubic",
                           "k3/gguf",
                           "k3/linear-gguf",
                           "k3/mxfp4",
                           "quant/k2-fp8",
                           "quant/k25-int4",
                           "quant/k25-mxfp4",
                           "quant/k25-nvfp4",
                           "quant/k25-nvfp4-short-names",
                           "quant/k25-w4a8",
                           "cubic/all-formats",
                           "cubic/mixed-2p5bit",
                           "gguf/all-types/model.gguf",
                           "gguf/bf16",
                           "gguf/fused-gate-up",
                           "gguf/ik-layout",
                           "gguf/july-2025",
                           "gguf/legacy-kv-b",
                           "gguf/moonlight-q4-k-m",
                           "gguf/q4-split",
                           "gguf/smartquant"}) {
    const Result<Checkpoint> checkpoint = OpenCheckpoint(root / "golden" / name);
    ASSERT_TRUE(IsOk(checkpoint));
    const std::vector<float> values = Values(*checkpoint);
    EXPECT_TRUE(std::all_of(values.begin(), values.end(), [](float v) { return std::isfinite(v); }))
        << name;
  }
}

TEST_F(Reference, PublishedConfigsLackOnlyTheirWeights) {
  for (const char* name :
       {"kimi-k2", "kimi-k2-0905", "kimi-k2.5", "kimi-k2.6", "kimi-k2.7-code-nvfp4", "kimi-k3",
        "kimi-k3-cubic", "kimi-linear-48b-a3b", "moonlight-16b-a3b"}) {
    EXPECT_TRUE(Fails(OpenCheckpoint(root / "data/models" / name), kNotFound, "index.json"));
  }
}

TEST_F(Reference, PublishedConfigsAreClassified) {
  constexpr Scheme kInt4{Encoding::kInt4, {1, 32}};
  const std::map<std::string, std::pair<QuantMethod, Scheme>> expected = {
      {"Kimi-K2-Instruct", {QuantMethod::kFp8, {Encoding::kFp8, {128, 128}}}},
      {"Kimi-K2.5", {QuantMethod::kCompressedTensors, kInt4}},
      {"Kimi-K2.6", {QuantMethod::kCompressedTensors, kInt4}},
      {"Kimi-K3", {QuantMethod::kCompressedTensors, kMxfp4Scheme}},
      {"Kimi-K2.5-NVFP4", {QuantMethod::kModelOpt, kNvfp4Scheme}},
      {"Kimi-K2.6-NVFP4", {QuantMethod::kModelOpt, kNvfp4Scheme}},
      {"Kimi-K2.7-Code-NVFP4", {QuantMethod::kModelOpt, kNvfp4Scheme}}};
  for (const auto& [name, format] : expected) {
    const Result<QuantizationConfig> config = Classify("data/quant/" + name);
    ASSERT_TRUE(IsOk(config));
    EXPECT_EQ(config->method, format.first) << name;
    EXPECT_EQ(config->schemes, std::set{format.second}) << name;
  }
}

TEST_F(Reference, K3InCubicHasASchemeForEachLayerOfExperts) {
  const QuantizationConfig config = *Classify("data/models/kimi-k3-cubic");
  CubicTargets targets = *CubicTargets::Compile(config, "config.json");
  for (int layer = 1; layer <= 92; ++layer) {
    const std::string moe =
        "language_model.model.layers." + std::to_string(layer) + ".block_sparse_moe.";
    const CubicGroup* group = *targets.GroupOf(moe + "experts", ModuleClass::kExperts);
    ASSERT_NE(group, nullptr) << layer;
    const int bits = layer <= 32 ? 3 : layer <= 91 ? 2 : 4;
    EXPECT_EQ(group->scheme, (Scheme{CubicEncoding(bits), {1, layer <= 3 ? 256 : 512}})) << layer;
    EXPECT_EQ(group->metadata, ScaleType::kF32);
    EXPECT_EQ(*targets.GroupOf(moe + "routed_expert_up_proj", ModuleClass::kLinear), nullptr);
  }
}

TEST_F(Reference, PublishedVocabulariesAreRead) {
  for (const char* name : {"k2", "k2-thinking", "k2.5", "k2.6", "moonlight"}) {
    const Result<Vocabulary> vocabulary = ReadVocabulary(root / "data/tokenizer" / name);
    ASSERT_TRUE(IsOk(vocabulary));
    ASSERT_EQ(vocabulary->tokens.size(), 163840);
    EXPECT_EQ(vocabulary->tokens[220].bytes, " ");
    EXPECT_EQ(vocabulary->tokens[163586].bytes, "<|im_end|>");
  }
  for (const char* name : {"july-2025", "q4-split/model-00004-of-00005.gguf"}) {
    const Result<Vocabulary> vocabulary = ReadVocabulary(root / "golden/gguf" / name);
    ASSERT_TRUE(IsOk(vocabulary));
    EXPECT_EQ(vocabulary->tokens.at(220).bytes, " ");
    EXPECT_EQ(vocabulary->tokens.at(258).bytes, "<|im_end|>");
  }
}

}  // namespace
}  // namespace kimi::test
