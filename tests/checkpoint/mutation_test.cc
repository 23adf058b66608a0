// Damaged files must give an error, or else a model whose every weight can be read. Sanitizers give
// these tests most of their force.
#include <algorithm>
#include <random>

#include "checkpoint/quantized.h"
#include "checkpoint/vocabulary.h"

namespace kimi::test {
namespace {

namespace fs = std::filesystem;

constexpr TinyOptions kSmall{.vocab = 8,
                             .hidden = 8,
                             .dense_width = 8,
                             .heads = 2,
                             .query_rank = 4,
                             .latent = 4,
                             .nope = 2,
                             .rope = 2,
                             .value = 2,
                             .experts = 2,
                             .expert_width = 4};

void ExpectAFitMessage(const Status& status, const fs::path& folder) {
  EXPECT_NE(status.code(), kInternal);
  EXPECT_THAT(status.message(), testing::StartsWith(folder.string()));
  EXPECT_TRUE(std::all_of(status.message().begin() + std::ssize(folder.native()),
                          status.message().end(), [](char c) { return c >= ' ' && c <= '~'; }))
      << status.message();
}

void ExpectTruncationsFail(const fs::path& file) {
  const std::string sound = ReadFile(file);
  for (Index size = std::ssize(sound) - 1; size >= 0; size -= 7) {
    fs::resize_file(file, size);
    ASSERT_TRUE(Fails(OpenCheckpoint(file), kDataLoss, file.filename().string())) << size;
  }
  WriteFile(file, sound);
}

void ExpectMutationsAreSurvived(const fs::path& file) {
  constexpr int kRounds = 1000;
  const std::string sound = ReadFile(file);
  const fs::path folder = file.parent_path();
  std::mt19937 random(7);
  int rejected = 0;
  for (int round = 0; round < kRounds; ++round) {
    std::string bytes = sound;
    for (int change = 0; change <= round % 3; ++change) {
      // Digits keep JSON well-formed, and so reach the checks behind the parser.
      const auto byte = round % 2 == 0 ? random() : '0' + random() % 10;
      bytes[random() % bytes.size()] = static_cast<char>(byte);
    }
    fs::remove(file);  // Some file systems wait for the disk when a file is overwritten.
    WriteFile(file, bytes);
    if (const Result<Checkpoint> checkpoint = OpenCheckpoint(file); checkpoint.ok()) {
      EXPECT_TRUE(IsOk(Validate(checkpoint->spec)));
      EXPECT_FALSE(Values(*checkpoint).empty());
    } else {
      ++rejected;
      ExpectAFitMessage(checkpoint.status(), folder);
    }
    if (const Result<Vocabulary> vocabulary = ReadVocabulary(file); !vocabulary.ok()) {
      ExpectAFitMessage(vocabulary.status(), folder);
    }
  }
  EXPECT_GT(rejected, kRounds / 4);
  WriteFile(file, sound);
}

TEST(Mutation, Safetensors) {
  const TempDir dir;
  TinyK2(kSmall).Write(dir.path(), 2);
  for (const char* name : {"config.json", "model.safetensors.index.json", "model-1.safetensors"}) {
    SCOPED_TRACE(name);
    ExpectTruncationsFail(dir / name);
    ExpectMutationsAreSurvived(dir / name);
  }
}

TEST(Mutation, K3) {
  constexpr TinyK3Options kSmallK3{.base = kSmall,
                                   .kda_layers = 1,
                                   .kda_dim = 4,
                                   .routed_size = 4,
                                   .index_heads = 2,
                                   .index_dim = 2};
  const TempDir safetensors;
  TinyK3(kSmallK3).Write(safetensors.path());
  ExpectMutationsAreSurvived(safetensors / "config.json");
  const TempDir gguf;
  TinyK3Gguf(kSmallK3).Write(gguf / "model.gguf");
  ExpectMutationsAreSurvived(gguf / "model.gguf");
}

TEST(Mutation, Cubic) {
  const TempDir dir;
  SafetensorsModel model = TinyK2(kSmall);
  model.config["quantization_config"] = R"({"quant_method": "cubic", "ignore": ["re:.*attn"],
      "format": "cubic-pack-quantized", "config_groups": {"g": {"targets": ["re:.*(?:lm)_head"],
      "weights": {"num_bits": 3, "group_size": [2, 5]}}}})";
  model.tensors.erase("lm_head.weight");
  model.tensors.insert({{"lm_head.weight_packed", Filled("U8", 8, 3, 0xFF)},
                        {"lm_head.weight_scale", Scales({4, 2})},
                        {"lm_head.weight_a", Filled("F16", 4, 2, 0)},
                        {"lm_head.weight_b", Filled("F16", 4, 2, 0)}});
  model.Write(dir.path());
  ASSERT_TRUE(IsOk(OpenCheckpoint(dir.path())));
  ExpectMutationsAreSurvived(dir / "config.json");
}

TEST(Mutation, Gguf) {
  const TempDir dir;
  GgufModel model = TinyK2Gguf(kSmall);
  model.keys.insert({{"tokenizer.ggml.pre", GgufText("kimi-k2")},
                     {"tokenizer.ggml.tokens", GgufTexts({"a", "\u0120b", "[EOS]"})},
                     {"tokenizer.ggml.token_type", GgufI32s({1, 1, 3})}});
  model.Write(dir / "whole.gguf");
  for (const fs::path& file : {dir / "whole.gguf", model.WriteSplit(dir / "split", 3)[1]}) {
    SCOPED_TRACE(file);
    ExpectTruncationsFail(file);
    ExpectMutationsAreSurvived(file);
  }
}

}  // namespace
}  // namespace kimi::test
