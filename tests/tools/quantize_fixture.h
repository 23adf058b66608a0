// Tests set `options`, and Run() quantises `source`, which is the demo unless they say otherwise.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>

#include "checkpoint/checkpoint.h"
#include "checkpoint/compare.h"
#include "checkpoint/locate.h"
#include "kimi/session.h"
#include "kimi/tools/quantize.h"
#include "support/compare.h"
#include "support/files.h"
#include "support/status.h"
#include "support/tiny_model.h"

namespace kimi::test {

class QuantizeFixture : public testing::Test {
 protected:
  Result<tools::QuantizeReport> Run(const std::filesystem::path& name = "out.gguf") {
    return tools::Quantize(source, dir / name, options);
  }

  void Use(const SafetensorsModel& model) {
    source = input.path();
    model.Write(source);
  }

  std::vector<std::filesystem::path> Names() const { return ListFolder(dir.path()).value(); }

  // By the tensors' names, of a dry run.
  std::map<std::string, std::string> Types() {
    options.dry_run = true;
    const tools::QuantizeReport report = Run().value();
    options.dry_run = false;
    std::map<std::string, std::string> types;
    for (const auto& tensor : report.tensors) types[tensor.name] = tensor.type;
    return types;
  }

  static std::vector<float> Logits(const std::filesystem::path& path) {
    const Model model = Model::Open(path, {.precision = Precision::kExact, .threads = 1}).value();
    const std::vector<TokenId> tokens = {5, 17, 3, 44, 80, 9, 21, 60, 33, 7, 71, 12};
    std::vector<float> logits(tokens.size() * model.info().vocab_size);
    EXPECT_TRUE(IsOk(Session::Create(model).value().Append(tokens, logits)));
    return logits;
  }

  static std::vector<float> ExpertValues(const std::filesystem::path& path) {
    const Checkpoint checkpoint = OpenCheckpoint(path).value();
    std::vector<float> values;
    ForEachMatrix(checkpoint.weights, [&](Part part, const Matrix& matrix) {
      if (part != Part::kRoutedExperts) return;
      const std::vector<float> more = Values(matrix);
      values.insert(values.end(), more.begin(), more.end());
    });
    return values;
  }

  TempDir dir;
  TempDir input;
  std::filesystem::path source = DemoModel();
  tools::QuantizeOptions options = {.recipe = "q8_0", .threads = 2};
};

// The smallest model in which every matrix but the keys' can have any type.
inline constexpr TinyOptions kWideEnough = {.vocab = 96,
                                            .hidden = 256,
                                            .dense_width = 256,
                                            .heads = 1,
                                            .query_rank = 0,
                                            .latent = 256,
                                            .nope = 32,
                                            .value = 256,
                                            .experts = 2,
                                            .expert_width = 256};

}  // namespace kimi::test
