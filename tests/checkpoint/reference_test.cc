// Files that other programs wrote.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "checkpoint/fixtures.h"
#include "checkpoint/gguf_split.h"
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

  std::filesystem::path root;
};

TEST_F(Reference, BlocksDecodeAsInGgmlBitForBit) {
  Result<TensorTable> table =
      ReadAllParts(*OpenFirstPart(root / "golden/gguf/all-types/blocks.gguf"));
  ASSERT_TRUE(IsOk(table));
  for (const std::string name : {"Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "IQ4_NL", "MXFP4", "NVFP4", "Q1_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_XS", "TQ1_0", "TQ2_0", "IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"}) {
    const Tensor* expected = table->Find(name + ".f32");
    ASSERT_NE(expected, nullptr) << name;
    const Matrix matrix = *table->TakeMatrix(name, expected->shape);
    EXPECT_TRUE(InfoOf(matrix.encoding).name.starts_with(name)) << name;
    const std::string decoded = BytesOf(Values(matrix));
    EXPECT_EQ(std::memcmp(decoded.data(), expected->data, decoded.size()), 0) << name;
  }
}

TEST_F(Reference, SupportedCheckpointsOpenWithFiniteWeights) {
  for (const char* name :
       {"arch/k2", "arch/k2-groups", "arch/k25-text", "arch/moonlight", "quant/k2-fp8",
        "quant/k25-int4", "gguf/bf16", "gguf/fused-gate-up", "gguf/ik-layout", "gguf/july-2025",
        "gguf/legacy-kv-b", "gguf/moonlight-q4-k-m", "gguf/q4-split", "gguf/smartquant"}) {
    const Result<Checkpoint> checkpoint = OpenCheckpoint(root / "golden" / name);
    ASSERT_TRUE(IsOk(checkpoint));
    const std::vector<float> values = Values(*checkpoint);
    EXPECT_TRUE(std::all_of(values.begin(), values.end(), [](float v) { return std::isfinite(v); }))
        << name;
  }
}

TEST_F(Reference, OtherCheckpointsAreRefusedByName) {
  for (const auto& [name, words] : JsonMembers{{"arch/k3", "kimi_k3"},
                                               {"arch/kimi-linear", "kimi_linear"},
                                               {"quant/k25-mxfp4", "mxfp4"},
                                               {"quant/k25-nvfp4", "NVFP4"},
                                               {"quant/k25-nvfp4-short-names", "NVFP4"},
                                               {"quant/k25-w4a8", "quark"},
                                               {"cubic/all-formats", "cubic"},
                                               {"gguf/all-types/model.gguf", "has type"},
                                               {"k3/gguf", "kimi-k3"},
                                               {"k3/linear-gguf", "kimi-linear"}}) {
    EXPECT_TRUE(Fails(OpenCheckpoint(root / "golden" / name), kUnsupported, words));
  }
}

TEST_F(Reference, PublishedConfigsLackOnlyTheirWeights) {
  for (const char* name :
       {"kimi-k2", "kimi-k2-0905", "kimi-k2.5", "kimi-k2.6", "moonlight-16b-a3b"}) {
    EXPECT_TRUE(Fails(OpenCheckpoint(root / "data/models" / name), kNotFound, "index.json"));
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
