// Tests of a model that is split among threads. Each runs on the CPU and on emulated GPUs.
#pragma once

#include "api/fixture.h"

namespace kimi::test {

struct Ranks {
  std::size_t width = 1;
  std::size_t stages = 1;
  bool whole_experts = false;
};

class SplitModelTest : public TinyModelTest {
 protected:
  static constexpr TinyOptions kBase = {.hidden = 32,
                                        .layers = 3,
                                        .dense_width = 32,
                                        .heads = 4,
                                        .query_rank = 8,
                                        .latent = 16,
                                        .nope = 8,
                                        .value = 8,
                                        .experts = 7,
                                        .expert_width = 16};

  static SafetensorsModel K2() { return TinyK2(kBase); }
  static SafetensorsModel K3() {
    return TinyK3({.base = kBase,
                   .kda_layers = 0b101,
                   .kda_dim = 8,
                   .residual_block = 2,
                   .routed_size = 8,
                   .index_heads = 4,
                   .index_dim = 8});
  }

  static ModelOptions Among(const Ranks& ranks, Device device, ModelOptions options = {}) {
    options.device = device;
    if (options.precision == Precision::kAuto) options.precision = Precision::kExact;
    options.tensor_parallel = ranks.width;
    options.pipeline_parallel = ranks.stages;
    options.expert_parallel = ranks.whole_experts;
    return options;
  }

  // A prompt that is too long for a graph, and then single tokens.
  static std::vector<float> Evaluate(const Model& model, std::size_t prompt = 70) {
    Session session = Session::Create(model).value();
    std::vector<float> logits(prompt * model.info().vocab_size);
    session.Append(Tokens(prompt), logits).Check();
    for (const TokenId token : Tokens(3, 1)) {
      session.Append({token}).Check();
      std::ranges::copy(LogitsOf(session), std::back_inserter(logits));
    }
    return logits;
  }

  static double ErrorOf(const std::filesystem::path& path, const ModelOptions& options,
                        std::size_t prompt = 70) {
    return RelativeError(Evaluate(Model::Open(path, options).value(), prompt),
                         Evaluate(Model::Open(path, Among({}, Device::kCpu)).value(), prompt));
  }
};

class SplitTest : public SplitModelTest, public testing::WithParamInterface<Device> {};

}  // namespace kimi::test
