// Sessions on a GPU keep the promises that they keep on the CPU.
#include <cuda_runtime_api.h>

#include <atomic>
#include <cmath>
#include <thread>

#include "api/cuda_fixture.h"

namespace kimi::test {
namespace {

using CudaSession = EmulatedTest;

std::vector<TokenId> Generate(Session& session, const SamplerOptions& sampling, std::size_t count) {
  Sampler sampler = Sampler::Create(sampling).value();
  Generation generation =
      Generation::Start(session, sampler, {.max_tokens = count, .ignore_eos = true}).value();
  std::vector<TokenId> tokens;
  while (!generation.done()) tokens.push_back(generation.Next()->sample.token);
  return tokens;
}

// Such a wait breaks any capture that is in progress.
TEST_F(CudaSession, StepsSurviveAHostThatWaitsForTheWholeDevice) {
  std::atomic<int> broken = 0;
  const std::jthread host([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      if (cudaDeviceSynchronize() != cudaSuccess) ++broken;
      std::this_thread::yield();
    }
  });
  const std::vector<float> want = FreshLogits(Open(), Tokens(5));
  for (int round = 0; round < 200 && broken == 0; ++round) {
    Session session = Session::Create(OpenOnGpu()).value();
    for (const TokenId token : Tokens(5)) session.Append({token}).Check();
    EXPECT_LT(RelativeError(LogitsOf(session), want), kEqual);
  }
  if (broken == 0) GTEST_SKIP() << "no wait fell within a capture";
}

TEST_F(CudaSession, LogitsEqualTheReferencesHoweverThePromptIsCut) {
  const std::vector<TokenId> tokens = Tokens(70);
  std::vector<float> want(tokens.size() * kVocab);
  Session::Create(Open({.device = Device::kReference}))->Append(tokens, want).Check();

  for (const std::size_t step : {0, 9}) {
    const Model model = OpenOnGpu({.step_tokens = step});
    std::vector<float> got(want.size());
    Session::Create(model)->Append(tokens, got).Check();
    EXPECT_LT(RelativeError(got, want), kEqual) << step;
    EXPECT_LT(RelativeError(FreshLogits(model, tokens), std::span(want).last(kVocab)), kEqual);
  }
}

TEST_F(CudaSession, ATiedHeadIsUploadedOnce) {
  GgufModel model = TinyK2Gguf();
  GgufTensor& head = model.tensors.at("output.weight");
  head = model.tensors.at("token_embd.weight");
  const std::size_t head_bytes = head.data.size();
  model.Write(dir_ / "copied.gguf");
  model.tensors.erase("output.weight");
  model.Write(dir_ / "tied.gguf");

  const auto run = [&](const char* file) {
    control_->ResetStatistics();
    std::vector<float> logits = FreshLogits(
        Model::Open(dir_ / file, {Device::kCuda, Precision::kExact}).value(), Tokens(5));
    return std::pair(std::move(logits), Statistics().host_to_device_bytes);
  };
  const auto [copied_logits, copied_bytes] = run("copied.gguf");
  const auto [tied_logits, tied_bytes] = run("tied.gguf");
  EXPECT_EQ(tied_logits, copied_logits);
  EXPECT_GE(copied_bytes, tied_bytes + head_bytes);
}

TEST_F(CudaSession, GreedyDecodingIsOneGraphAStepAndLeavesTheLogitsOnTheGpu) {
  for (const Precision precision : {Precision::kExact, Precision::kFast}) {
    Session session = Session::Create(OpenOnGpu({.precision = precision})).value();
    session.Append(Tokens(54)).Check();
    Generate(session, {.temperature = 0}, 6);

    constexpr std::size_t kSteps = 8;  // Into a second page.
    control_->ResetStatistics();
    Generate(session, {.temperature = 0}, kSteps);
    const emulator::Statistics greedy = Statistics();
    EXPECT_EQ(greedy.graph_launches, kSteps);
    EXPECT_EQ(greedy.graph_instantiations, 0);
    EXPECT_LE(greedy.direct_launches, kSteps);  // The search for the best token.
    EXPECT_EQ(greedy.device_to_host_bytes, kSteps * sizeof(TokenId));
    EXPECT_EQ(greedy.allocations, 1);  // The logits that ended the last turn stay cached.

    // The row is fetched when it is first asked for, and not again.
    control_->ResetStatistics();
    EXPECT_EQ(LogitsOf(session), LogitsOf(session));
    EXPECT_EQ(Statistics().device_to_host_bytes, sizeof(TokenId) + kVocab * sizeof(float));
  }
}

TEST_F(CudaSession, EverySamplerChoosesAsOnTheCpu) {
  const auto run = [](const Model& model) {
    Session session = Session::Create(model).value();
    session.Append(Tokens(58)).Check();
    Generate(session, {.temperature = 0}, 10);
    Generate(session, {.presence_penalty = 5, .temperature = 0}, 4);
    Generate(session, {.seed = 1}, 4);
    const std::span<const TokenId> tokens = session.Tokens().value();
    return std::vector(tokens.begin(), tokens.end());
  };
  EXPECT_EQ(run(OpenOnGpu()), run(Open()));
}

TEST_F(CudaSession, AFailedAppendSparesLogitsThatWereNeverFetched) {
  SafetensorsModel damaged = TinyK2();
  damaged.tensors.at("model.embed_tokens.weight").Set(5, NAN);  // In token 0.
  for (const Precision precision : {Precision::kExact, Precision::kFast}) {
    const Model model = OpenOnGpu({.precision = precision}, damaged);
    Session session = Session::Create(model).value();
    session.Append(Tokens(10)).Check();
    EXPECT_TRUE(Fails(session.Append({3, 0, 4}), ErrorCode::kNonFinite, "position 12", "nan"));
    session.Cancel();
    EXPECT_TRUE(Fails(session.Append({3}), ErrorCode::kCancelled));
    EXPECT_EQ(session.size(), 10);
    EXPECT_EQ(LogitsOf(session), FreshLogits(model, Tokens(10)));

    const std::vector<TokenId> all = Tokens(11);
    session.Append({all.back()}).Check();
    const double limit = precision == Precision::kExact ? kEqual : 0.05;
    EXPECT_LT(RelativeError(LogitsOf(session), FreshLogits(model, all)), limit);
  }
}

TEST_F(CudaSession, ACancelledAppendKeepsWholeStepsAndResumes) {
  const Model model = OpenOnGpu({.step_tokens = 3});
  const std::vector<TokenId> tokens = Tokens(60);
  Session session = Session::Create(model).value();
  // Whether the cancellation is in time is up to the scheduler.
  for (Status status; status.ok();) {
    session.Clear().Check();
    control_->ResetStatistics();
    const std::jthread canceller([&] {
      while (Statistics().graph_launches < 2 && session.size() == 0) std::this_thread::yield();
      session.Cancel();
    });
    status = session.Append(tokens);
    ASSERT_TRUE(status.ok() || Fails(status, ErrorCode::kCancelled));
  }
  ASSERT_GT(session.size(), 0);
  ASSERT_EQ(session.size() % 3, 0);
  session.Append(std::span(tokens).subspan(session.size())).Check();
  EXPECT_LT(RelativeError(LogitsOf(session), FreshLogits(Open(), tokens)), kEqual);
}

}  // namespace
}  // namespace kimi::test
