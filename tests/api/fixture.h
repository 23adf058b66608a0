#pragma once

#include <vector>

#include "kimi/kimi.h"
#include "support/compare.h"
#include "support/files.h"
#include "support/status.h"
#include "support/tiny_model.h"

namespace kimi::test {

inline constexpr double kEqual = 1e-4;  // Relative L2 between logits in exact precision.
inline constexpr std::size_t kVocab = TinyOptions().vocab;

// Tests on a tiny random model that has no tokenizer.
class TinyModelTest : public testing::Test {
 protected:
  std::filesystem::path Write(const SafetensorsModel& model = TinyK2()) {
    std::filesystem::path folder = dir_ / std::to_string(++models_);
    std::filesystem::create_directory(folder);
    model.Write(folder);
    return folder;
  }

  // On the CPU and in exact precision, unless `options` says otherwise. Sessions reuse nothing of
  // each other's, so that a new one is an independent check.
  Model Open(ModelOptions options = {}, const SafetensorsModel& model = TinyK2()) {
    options.reuse_prefixes = false;
    return OpenWithReuse(options, model);
  }

  Model OpenWithReuse(ModelOptions options, const SafetensorsModel& model) {
    if (options.device == Device::kAuto) options.device = Device::kCpu;
    if (options.precision == Precision::kAuto) options.precision = Precision::kExact;
    return Model::Open(Write(model), options).value();
  }

  // Tokens that are never 0, which tests may damage.
  static std::vector<TokenId> Tokens(std::size_t count, std::size_t seed = 0) {
    std::vector<TokenId> tokens(count);
    for (std::size_t i = 0; i < count; ++i) {
      tokens[i] = static_cast<TokenId>((i * i + 7 * seed) % (kVocab - 1) + 1);
    }
    return tokens;
  }

  static std::vector<float> LogitsOf(Session& session) {
    const std::span<const float> logits = session.Logits().value();
    return {logits.begin(), logits.end()};
  }

  static std::vector<float> FreshLogits(const Model& model, std::span<const TokenId> tokens) {
    Session session = Session::Create(model).value();
    session.Append(tokens).Check();
    return LogitsOf(session);
  }

  // A row for each token.
  static std::vector<float> AllLogits(const Model& model, std::span<const TokenId> tokens) {
    std::vector<float> logits(tokens.size() * kVocab);
    Session::Create(model)->Append(tokens, logits).Check();
    return logits;
  }

  TempDir dir_;

 private:
  int models_ = 0;
};

}  // namespace kimi::test
