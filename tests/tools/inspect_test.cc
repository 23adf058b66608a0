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
              Contains(FieldsAre("routed experts", "BF16", 6 * kExpert, 12 * kExpert, "")));
  EXPECT_THAT(report.weights,
              Contains(FieldsAre("shared experts", "BF16", kExpert, 2 * kExpert, "")));
  EXPECT_FALSE(report.has_tokenizer);
  EXPECT_TRUE(report.notes.empty());
}

TEST(Inspect, PartsFormatsAndCountsTheirScales) {
  const TempDir dir;
  SafetensorsModel model = TinyK2();
  model.config["quantization_config"] = R"({"quant_algo": "MIXED_PRECISION", "quantized_layers": {
      "a": {"quant_algo": "NVFP4"}, "b": {"quant_algo": "FP8"}, "c": {"quant_algo": "FP8_PB_WO",
      "group_size": 32}}})";
  const auto store = [&](const char* name, const char* dtype, std::vector<std::int64_t> shape,
                         std::size_t bytes) {
    model.tensors[std::string("model.layers.0.mlp.") + name] = {dtype, std::move(shape),
                                                                std::string(bytes, '\0')};
  };
  store("gate_proj.weight", "U8", {96, 32}, 3072);
  store("gate_proj.weight_scale", "F8_E4M3", {96, 4}, 384);
  store("gate_proj.weight_scale_2", "F32", {}, 4);
  store("up_proj.weight", "F8_E4M3", {96, 64}, 6144);
  store("up_proj.weight_scale", "F32", {}, 4);
  store("down_proj.weight", "F8_E4M3", {64, 96}, 6144);
  store("down_proj.weight_scale", "F32", {2, 3}, 24);
  model.Write(dir.path());

  std::vector<tools::WeightGroup> dense = tools::Inspect(dir.path())->weights;
  std::erase_if(dense,
                [](const tools::WeightGroup& group) { return group.part != "dense layers"; });
  ASSERT_THAT(dense,
              testing::ElementsAre(FieldsAre("dense layers", "FP8", 6144, 6168, "F32 per 32x32"),
                                   FieldsAre("dense layers", "FP8", 6144, 6148, "F32 per matrix"),
                                   FieldsAre("dense layers", "NVFP4", 6144, 3456, "E4M3 per 16")));
  EXPECT_EQ(dense.back().bits_per_weight(), 4.5);
}

TEST(Inspect, NamesGgufTypesAsGgufDoes) {
  const TempDir dir;
  GgufModel model = TinyK2Gguf();
  model.tensors["output.weight"] = {39, {96, 64}, std::string(kEmbedding / 32 * 17, '\0')};
  model.Write(dir / "model.gguf");
  EXPECT_THAT(tools::Inspect(dir.path())->weights,
              Contains(FieldsAre("head", "MXFP4", kEmbedding, kEmbedding / 32 * 17, "")));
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
