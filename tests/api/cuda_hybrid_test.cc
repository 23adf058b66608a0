// Experts shared between a GPU and the CPU.
#include "api/cuda_fixture.h"

namespace kimi::test {
namespace {

using enum ExpertPlace;

constexpr TinyOptions kMany = {.layers = 3, .experts = 12};
constexpr std::size_t kNever = 1 << 20;

class Hybrid : public EmulatedTest {
 protected:
  // A prompt that is too long for a graph, and then single tokens.
  static std::vector<float> Evaluate(const Model& model) {
    Session session = Session::Create(model).value();
    std::vector<float> logits(70 * kVocab);
    session.Append(Tokens(70), logits).Check();
    for (const TokenId token : Tokens(4, 1)) {
      session.Append({token}).Check();
      std::ranges::copy(LogitsOf(session), std::back_inserter(logits));
    }
    return logits;
  }

  // For K2 and K3. Returns the counters of K2.
  ModelCounters ExpectEqualLogits(const ModelOptions& options) {
    ModelCounters counters;
    for (const SafetensorsModel& tiny : {TinyK3({.base = kMany, .kda_layers = 1}), TinyK2(kMany)}) {
      const Model model = OpenOnGpu(options, tiny);
      EXPECT_LT(RelativeError(Evaluate(model), Evaluate(Open({}, tiny))), kEqual);
      counters = model.counters();
    }
    return counters;
  }
};

TEST_F(Hybrid, AllOnTheCpu) {
  const ModelCounters counters =
      ExpectEqualLogits({.experts = kCpu, .gpu_experts = 0, .stream_tokens = kNever});
  EXPECT_EQ(counters.experts_on_gpu + counters.experts_streamed, 0);
  EXPECT_GT(counters.experts_on_cpu, 30);
  EXPECT_GT(Statistics().graph_launches, 0);
}

TEST_F(Hybrid, SomeResident) {
  const ModelCounters counters = ExpectEqualLogits({.gpu_experts = 5, .stream_tokens = kNever});
  EXPECT_GT(counters.experts_on_gpu, 2 * 5);
  EXPECT_GT(counters.experts_on_cpu, 0);
  EXPECT_EQ(counters.experts_streamed, 0);
}

TEST_F(Hybrid, AllStreamedInFourWaves) {
  const ModelCounters counters = ExpectEqualLogits({.gpu_experts = 0, .stream_tokens = 1});
  EXPECT_GT(counters.experts_streamed, 30);
  EXPECT_EQ(counters.experts_on_gpu + counters.experts_on_cpu, 0);
}

TEST_F(Hybrid, AllThreeAtOnceFromDisk) {
  const ModelCounters counters =
      ExpectEqualLogits({.experts = kDisk, .gpu_experts = 2, .stream_tokens = 10});
  for (const std::uint64_t count : {counters.experts_on_gpu, counters.experts_streamed,
                                    counters.experts_on_cpu, counters.experts_read}) {
    EXPECT_GT(count, 0);
  }
}

TEST_F(Hybrid, ResidentExpertsAreExchanged) {
  const Model model = OpenOnGpu({.gpu_experts = 2, .stream_tokens = kNever}, TinyK2(kMany));
  const Model host = Open({}, TinyK2(kMany));
  for (const TokenId token : {1, 2, 3}) {
    const std::vector<TokenId> same(40 * token, token);
    EXPECT_LT(RelativeError(AllLogits(model, same), AllLogits(host, same)), kEqual);
    const std::uint64_t before = model.counters().experts_on_cpu;
    FreshLogits(model, {&token, 1});
    EXPECT_EQ(model.counters().experts_on_cpu, before) << token;
  }
}

TEST_F(Hybrid, IsChosenWhenTheExpertsDoNotFitAndKeepsToItsLimit) {
  const std::filesystem::path path = Write(TinyK2({.layers = 3, .experts = 200}));
  ModelOptions options = {.context = 64};
  options.gpu_memory_limit = PlanModel(path, options)->vram_bytes - (2 << 20);
  const ModelPlan plan = PlanModel(path, options).value();
  const Model model = Model::Open(path, options).value();
  EXPECT_EQ(model.info().experts, kCpu);
  EXPECT_EQ(model.info().gpu_experts, plan.gpu_experts);
  EXPECT_GT(plan.gpu_experts, 0);
  FreshLogits(model, Tokens(9));
  EXPECT_LE(Statistics().peak_bytes, options.gpu_memory_limit - (128 << 20));
}

TEST_F(Hybrid, AFailedReadLeavesNoExpertHalfSent) {
  const std::filesystem::path path = Write(TinyK2(kMany));
  const std::filesystem::path file = path / "model.safetensors";
  const std::string whole = ReadFile(file);
  const Model model = Model::Open(path, {.precision = Precision::kExact, .experts = kDisk}).value();
  std::filesystem::resize_file(file, whole.size() / 2);
  EXPECT_TRUE(Fails(Session::Create(model)->Append(Tokens(70)), ErrorCode::kDataLoss, "shrunk"));
  WriteFile(file, whole);
  EXPECT_LT(RelativeError(Evaluate(model), Evaluate(Open({}, TinyK2(kMany)))), kEqual);
}

}  // namespace
}  // namespace kimi::test
