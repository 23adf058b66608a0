// Tests of many sessions on one model. Each runs on a K2 and a K3.1, on every device.
#pragma once

#include <cmath>
#include <ostream>

#include "api/fixture.h"

namespace kimi::test {

struct SharingCase {
  Device device;
  bool recurrent;
  std::size_t width = 1;  // With 2, K2's experts stay whole.
  std::size_t stages = 1;

  friend void PrintTo(const SharingCase& each, std::ostream* out) {
    *out << (each.recurrent ? "K3" : "K2");
    if (each.width * each.stages > 1) *out << "On" << each.width << "By" << each.stages;
  }
};

class SharingTest : public TinyModelTest, public testing::WithParamInterface<SharingCase> {
 protected:
  static bool recurrent() { return GetParam().recurrent; }

  // Narrow, since the emulator is slow. Token 0 gives NaN.
  static SafetensorsModel Tiny(std::uint32_t seed = 1) {
    const TinyOptions base{.hidden = 16,
                           .layers = recurrent() ? 3 : 2,
                           .dense_width = 8,
                           .heads = static_cast<std::int64_t>(GetParam().width),
                           .query_rank = 8,
                           .latent = 16,
                           .nope = 8,
                           .value = 8,
                           .experts = 3,
                           .expert_width = 8,
                           .seed = seed};
    SafetensorsModel model = recurrent() ? TinyK3({.base = base,
                                                   .kda_layers = 0b101,
                                                   .kda_dim = 8,
                                                   .residual_block = 2,
                                                   .routed_size = 8,
                                                   .index_heads = 4,
                                                   .index_dim = 8})
                                         : TinyK2(base);
    model.tensors.at("model.embed_tokens.weight").Set(5, NAN);
    return model;
  }

  Model OpenShared(ModelOptions options = {}, const SafetensorsModel& model = Tiny()) {
    options.device = GetParam().device;
    options.tensor_parallel = GetParam().width;
    options.pipeline_parallel = GetParam().stages;
    options.expert_parallel = GetParam().width > 1 && !recurrent();
    return OpenWithReuse(options, model);
  }

  // The same with a tower, and what that should give. They are in media_suite.cc.
  Model OpenSeeing(ModelOptions options = {}, std::uint32_t seed = 1);
  std::vector<float> LogitsWithRows(std::span<const TokenId> tokens, std::span<const Media> media);

  static Session Holding(const Model& model, std::span<const TokenId> tokens) {
    Session session = Session::Create(model).value();
    session.Append(tokens).Check();
    return session;
  }

  static std::vector<TokenId> TokensOf(const Session& session) {
    const std::span<const TokenId> tokens = session.Tokens().value();
    return {tokens.begin(), tokens.end()};
  }

  static std::vector<TokenId> Join(std::vector<TokenId> first, std::span<const TokenId> second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
  }

  // The tokens that go through `model` meanwhile.
  template <typename Body>
  static std::uint64_t Evaluated(const Model& model, const Body& body) {
    const std::uint64_t before = model.counters().tokens_evaluated;
    body();
    return model.counters().tokens_evaluated - before;
  }

  // Against a run of its tokens alone and in one piece, on the CPU.
  testing::AssertionResult EqualsFresh(Session& session) {
    const double error = RelativeError(LogitsOf(session), FreshLogits(oracle_, TokensOf(session)));
    if (error < kEqual) return testing::AssertionSuccess();
    return testing::AssertionFailure() << error << " off after " << session.size() << " tokens";
  }

  const Model oracle_ = Open({.threads = 1}, Tiny());
};

}  // namespace kimi::test
