// Models with recurrent layers, through the public API.
#include <cmath>
#include <thread>

#include "api/fixture.h"

namespace kimi::test {
namespace {

using K3Test = TinyModelTest;

TEST_F(K3Test, EveryVariantEqualsTheReferenceInBothContainersHoweverItIsCut) {
  const std::vector<TokenId> tokens = Tokens(80);
  for (const TinyK3Options& options : {
           TinyK3Options{},
           TinyK3Options{.k3 = false},
           TinyK3Options{.kda_layers = 0b1111, .kda_dim = 12, .taps = 2, .residual_block = 1},
           TinyK3Options{.base = {.experts = 896, .experts_per_token = 16}, .kda_layers = 1},
       }) {
    const SafetensorsModel model = TinyK3(options);
    const std::vector<float> want = AllLogits(Open({.device = Device::kReference}, model), tokens);
    for (const std::size_t step : {1, 7, 0}) {
      const Model opened = Open({.step_tokens = step}, model);
      EXPECT_LT(RelativeError(AllLogits(opened, tokens), want), kEqual) << step;
      EXPECT_LT(RelativeError(FreshLogits(opened, tokens), std::span(want).last(kVocab)), kEqual);
    }
    TinyK3Gguf(options).Write(dir_ / "model.gguf");
    const Model gguf =
        Model::Open(dir_ / "model.gguf", {.device = Device::kCpu, .precision = Precision::kExact})
            .value();
    EXPECT_LT(RelativeError(AllLogits(gguf, tokens), want), kEqual);
  }
}

TEST_F(K3Test, SparseAttentionIsDenseUntilItMustChoose) {
  const std::vector<TokenId> tokens = Tokens(60);
  const std::vector<float> sparse = AllLogits(Open({}, TinyK3({.top_k = 20})), tokens);
  const std::vector<float> dense = AllLogits(Open({}, TinyK3({.top_k = 256})), tokens);
  EXPECT_LT(
      RelativeError(std::span(sparse).first(20 * kVocab), std::span(dense).first(20 * kVocab)),
      kEqual);
  EXPECT_GT(RelativeError(sparse, dense), 100 * kEqual);
}

TEST_F(K3Test, AFailedAppendLeavesNoTraceInAnySession) {
  SafetensorsModel damaged = TinyK3();
  damaged.tensors.at("model.embed_tokens.weight").Set(5, NAN);  // In token 0.
  const Model model = Open({.step_tokens = 8}, damaged);
  const std::vector<TokenId> all = Tokens(100);
  const std::vector<float> first = FreshLogits(model, std::span(all).first(1));
  const std::vector<float> last = FreshLogits(model, all);

  Session session = Session::Create(model).value();
  session.Append(std::span(all).first(10)).Check();
  std::vector<TokenId> poisoned = Tokens(80);
  poisoned[20] = 0;
  EXPECT_TRUE(Fails(session.Append(poisoned), ErrorCode::kNonFinite));
  EXPECT_EQ(FreshLogits(model, std::span(all).first(1)), first);
  session.Append(std::span(all).subspan(10)).Check();
  EXPECT_LT(RelativeError(LogitsOf(session), last), kEqual);
}

TEST_F(K3Test, ANanInAnyKindOfWeightIsAnError) {
  for (const char* name :
       {"0.self_attn.A_log", "0.self_attn.dt_bias", "1.self_attn.k_conv1d.weight",
        "1.self_attn.b_proj.weight", "1.mlp_res_proj.weight", "2.self_attn.g_proj.weight",
        "2.self_attn.indexer.wq_b.weight", "2.self_attn.indexer.k_norm.bias",
        "2.self_attn.indexer.weights_proj.weight",
        "2.block_sparse_moe.shared_experts.up_proj.weight"}) {
    SafetensorsModel damaged = TinyK3({.top_k = 4});
    damaged.tensors.at(std::string("model.layers.") + name).Set(1, NAN);
    for (const ModelOptions& options : {ModelOptions{.device = Device::kReference},
                                        ModelOptions{.precision = Precision::kFast}}) {
      Session session = Session::Create(Open(options, damaged)).value();
      EXPECT_TRUE(Fails(session.Append(Tokens(6)), ErrorCode::kNonFinite)) << name;
    }
  }
}

TEST_F(K3Test, SessionsOnManyThreadsEqualTheirSoloRuns) {
  const Model model = Open({.threads = 2, .step_tokens = 5}, TinyK3());
  EXPECT_EQ(model.info().state_bytes, sizeof(float) * 3 * 3 * 32 * (32 + 9));
  std::vector<std::vector<float>> results(4);
  {
    std::vector<std::jthread> threads(results.size());
    for (std::size_t i = 0; i < results.size(); ++i) {
      threads[i] = std::jthread([&, i] { results[i] = FreshLogits(model, Tokens(90, i)); });
    }
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    EXPECT_LT(RelativeError(results[i], FreshLogits(model, Tokens(90, i))), kEqual);
  }
}

}  // namespace
}  // namespace kimi::test
