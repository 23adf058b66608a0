#include <atomic>
#include <cmath>
#include <thread>

#include "api/fixture.h"

namespace kimi::test {
namespace {

using SessionTest = TinyModelTest;

TEST_F(SessionTest, HowAPromptIsCutDoesNotMatter) {
  const std::vector<TokenId> tokens = Tokens(200);
  std::vector<float> whole(tokens.size() * kVocab);
  Session::Create(Open())->Append(tokens, whole).Check();

  for (const std::size_t step : {1, 7, 64}) {
    Session session = Session::Create(Open({.step_tokens = step})).value();
    std::vector<float> pieces(whole.size());
    const std::size_t cut = 65;
    session.Append(std::span(tokens).first(cut), std::span(pieces).first(cut * kVocab)).Check();
    session.Append(std::span(tokens).subspan(cut), std::span(pieces).subspan(cut * kVocab)).Check();
    EXPECT_LT(RelativeError(pieces, whole), kEqual) << step;
    EXPECT_LT(RelativeError(LogitsOf(session), std::span(whole).last(kVocab)), kEqual);

    session.Clear().Check();
    session.Append(tokens).Check();
    EXPECT_LT(RelativeError(LogitsOf(session), std::span(whole).last(kVocab)), kEqual);
    EXPECT_THAT(session.Tokens().value(), testing::ElementsAreArray(tokens));
  }
}

TEST_F(SessionTest, AFailedAppendChangesNothing) {
  SafetensorsModel damaged = TinyK2();
  damaged.tensors.at("model.embed_tokens.weight").Set(5, NAN);  // In token 0.
  const Model model = Open({.context = 100, .step_tokens = 8}, damaged);
  Session session = Session::Create(model).value();
  session.Append(Tokens(10)).Check();
  const std::vector<float> before = LogitsOf(session);

  const auto invalid = ErrorCode::kInvalidArgument;
  EXPECT_TRUE(Fails(session.Append(std::vector{1, 96}), invalid, "id 96", "index 1", "0 to 95"));
  EXPECT_TRUE(Fails(session.Append(std::vector{-1}), invalid, "id -1"));
  std::vector<float> too_few(kVocab);
  EXPECT_TRUE(Fails(session.Append(Tokens(2), too_few), invalid, "96"));
  EXPECT_TRUE(Fails(session.Append(Tokens(91)), ErrorCode::kContextFull, "101 tokens", "hold 100"));
  std::vector<TokenId> poisoned = Tokens(80);
  poisoned[20] = 0;
  EXPECT_TRUE(Fails(session.Append(poisoned), ErrorCode::kNonFinite, "position 33"));
  EXPECT_TRUE(IsOk(session.Append(std::vector<TokenId>())));

  EXPECT_EQ(session.size(), 10);
  EXPECT_EQ(LogitsOf(session), before);
  // The cache rows that the failure left NaN in are never read again.
  const std::vector<TokenId> all = Tokens(100);
  session.Append(std::span(all).subspan(10)).Check();
  EXPECT_LT(RelativeError(LogitsOf(session), FreshLogits(model, all)), kEqual);
}

TEST_F(SessionTest, ANanInAnyKindOfWeightIsAnError) {
  for (const char* name : {"model.layers.1.mlp.gate.weight", "model.layers.0.mlp.up_proj.weight",
                           "model.layers.1.mlp.gate.e_score_correction_bias",
                           "model.layers.1.self_attn.q_b_proj.weight", "lm_head.weight"}) {
    SafetensorsModel damaged = TinyK2();
    damaged.tensors.at(name).Set(3, NAN);
    for (const Device device : {Device::kCpu, Device::kReference}) {
      Session session = Session::Create(Open({.device = device}, damaged)).value();
      EXPECT_TRUE(Fails(session.Append(Tokens(6)), ErrorCode::kNonFinite)) << name;
    }
  }
}

TEST_F(SessionTest, SamplingNeedsAToken) {
  Session session = Session::Create(Open()).value();
  Sampler sampler = Sampler::Create().value();
  const auto code = ErrorCode::kFailedPrecondition;
  EXPECT_TRUE(Fails(session.Logits(), code, "empty"));
  EXPECT_TRUE(Fails(sampler.Sample(session), code, "empty"));
  EXPECT_TRUE(Fails(Generation::Start(session, sampler), code, "empty"));
}

TEST_F(SessionTest, AMovedFromSessionGivesErrors) {
  Session session = Session::Create(Open()).value();
  const Session taker = std::move(session);
  // NOLINTBEGIN(bugprone-use-after-move,clang-analyzer-cplusplus.Move)
  session.Cancel();
  EXPECT_EQ(session.size(), 0);
  EXPECT_TRUE(Fails(session.Append(Tokens(1)), ErrorCode::kFailedPrecondition, "moved"));
  // NOLINTEND(bugprone-use-after-move,clang-analyzer-cplusplus.Move)
}

TEST_F(SessionTest, AnEarlyCancelStopsExactlyOneCall) {
  Session session = Session::Create(Open()).value();
  session.Cancel();
  EXPECT_TRUE(Fails(session.Append(Tokens(5)), ErrorCode::kCancelled));
  EXPECT_EQ(session.size(), 0);
  EXPECT_TRUE(IsOk(session.Append(Tokens(5))));

  session.Cancel();
  session.Clear().Check();
  EXPECT_TRUE(IsOk(session.Append(Tokens(5))));
}

TEST_F(SessionTest, ABracedListIsTokensEvenIfItStartsWithZero) {
  Session session = Session::Create(Open()).value();
  session.Append({0, 5}).Check();
  session.Append({0}).Check();
  EXPECT_THAT(session.Tokens().value(), testing::ElementsAre(0, 5, 0));
}

TEST_F(SessionTest, ACancelledAppendKeepsWholeStepsAndResumes) {
  const Model model = Open({.threads = 1, .step_tokens = 3});
  const std::vector<TokenId> tokens = Tokens(250);
  const std::span<const TokenId> all(tokens);
  // Where a cancellation lands is up to the scheduler, so try until some have landed midway.
  for (int attempt = 0, midway = 0; midway < 5; ++attempt) {
    Session session = Session::Create(model).value();
    std::jthread canceller([&] {
      std::this_thread::sleep_for(std::chrono::microseconds(200 << attempt % 10));
      session.Cancel();
    });
    const Status status = session.Append(all);
    canceller.join();
    if (status.ok() || session.size() == 0) continue;

    ++midway;
    ASSERT_TRUE(Fails(status, ErrorCode::kCancelled));
    ASSERT_EQ(session.size() % 3, 0);
    if (midway % 2 == 0) {
      const auto kept = FreshLogits(model, all.first(session.size()));
      EXPECT_LT(RelativeError(LogitsOf(session), kept), kEqual);
    }
    session.Append(all.subspan(session.size())).Check();
    EXPECT_LT(RelativeError(LogitsOf(session), FreshLogits(model, all)), kEqual);
  }
}

TEST_F(SessionTest, ASecondThreadInOneSessionIsTurnedAway) {
  Session session = Session::Create(Open({.step_tokens = 1})).value();
  std::atomic<bool> refused = false;
  const auto work = [&] {
    while (!refused) {
      Status status = session.size() == 0 ? session.Append(Tokens(100)) : session.Clear();
      if (status.ok()) continue;
      EXPECT_TRUE(Fails(status, ErrorCode::kBusy, "another thread"));
      refused = true;
    }
  };
  std::jthread other(work);
  work();
  other.join();
  EXPECT_EQ(session.size() % 100, 0);
}

TEST_F(SessionTest, SessionsOnManyThreadsEqualTheirSoloRuns) {
  const Model model = Open({.threads = 2, .step_tokens = 5});
  std::vector<std::vector<float>> results(4);
  {
    std::vector<std::jthread> threads(results.size());
    for (std::size_t i = 0; i < results.size(); ++i) {
      threads[i] = std::jthread([&, i] { results[i] = FreshLogits(model, Tokens(140, i)); });
    }
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    EXPECT_LT(RelativeError(results[i], FreshLogits(model, Tokens(140, i))), kEqual);
  }
}

}  // namespace
}  // namespace kimi::test
