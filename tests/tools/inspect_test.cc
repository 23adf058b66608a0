#include "kimi/tools/inspect.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "support/files.h"
#include "support/status.h"
#include "support/tiny_model.h"

namespace kimi::test {
namespace {

using testing::Contains;
using testing::FieldsAre;

constexpr std::uint64_t kExpert = std::uint64_t{3} * 32 * 64;
constexpr std::uint64_t kEmbedding = std::uint64_t{96} * 64;

TEST(Inspect, DescribesSafetensors) {
  const TempDir dir;
  SafetensorsModel model = TinyK2();
  std::uint64_t bytes = 0;
  for (const auto& [name, tensor] : model.tensors) bytes += tensor.data.size();
  model.tensors["vision_tower.weight"] = {"F32", {1}, "1234"};
  model.Write(dir / "tiny", 3);

  const tools::CheckpointReport report = *tools::Inspect(dir / "tiny");
  EXPECT_EQ(report.name, "tiny");
  EXPECT_EQ(report.container, "safetensors");
  EXPECT_EQ(report.files, 3);
  EXPECT_EQ(report.tensors, model.tensors.size());
  EXPECT_EQ(report.bytes, bytes + 4);
  EXPECT_EQ(report.parameters, bytes / 2);
  EXPECT_EQ(report.active_parameters, report.parameters - kEmbedding - 4 * kExpert);
  EXPECT_THAT((std::vector{report.layers, report.hidden_size, report.heads, report.experts,
                           report.experts_per_token, report.vocab_size, report.max_context}),
              testing::ElementsAre(2, 64, 3, 6, 2, 96, 256));
  EXPECT_THAT(report.yarn, testing::Optional(FieldsAre(4, 64, 8, 2)));
  EXPECT_THAT(report.weights,
              Contains(FieldsAre("routed experts", "BF16", 6 * kExpert, 12 * kExpert)));
  EXPECT_THAT(report.weights, Contains(FieldsAre("shared experts", "BF16", kExpert, 2 * kExpert)));
  EXPECT_FALSE(report.has_tokenizer);
  EXPECT_TRUE(report.notes.empty());
}

TEST(Inspect, CountsATiedHeadOnceAndAsActive) {
  const TempDir dir;
  GgufModel model = TinyK2Gguf();
  model.Write(dir / "untied.gguf");
  model.tensors.erase("output.weight");
  model.Write(dir / "tied.gguf");
  const tools::CheckpointReport untied = *tools::Inspect(dir / "untied.gguf");
  const tools::CheckpointReport tied = *tools::Inspect(dir / "tied.gguf");
  EXPECT_EQ(tied.parameters, untied.parameters - kEmbedding);
  EXPECT_EQ(tied.active_parameters, untied.active_parameters);
}

TEST(Inspect, SaysWhetherTheTokenizerIsUsable) {
  const TempDir dir;
  TinyK2().Write(dir.path());
  WriteFile(dir / "tokenizer_config.json", R"({"added_tokens_decoder": {}})");
  WriteFile(dir / "tiktoken.model", "YQ== 0\n");
  EXPECT_TRUE(tools::Inspect(dir.path())->has_tokenizer);

  WriteFile(dir / "tiktoken.model", "YQ==\n");
  const tools::CheckpointReport report = *tools::Inspect(dir.path());
  EXPECT_FALSE(report.has_tokenizer);
  EXPECT_THAT(report.notes, Contains(testing::HasSubstr("tiktoken.model: line 1")));
}

TEST(Inspect, FailsAsOpeningDoes) {
  const TempDir dir;
  EXPECT_TRUE(Fails(tools::Inspect(dir / "absent"), ErrorCode::kNotFound, "absent"));
}

}  // namespace
}  // namespace kimi::test
