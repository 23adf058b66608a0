// On eight emulated GPUs.
#include <future>

#include "api/split.h"
#include "emulator/control.h"

namespace kimi::test {

INSTANTIATE_TEST_SUITE_P(Cuda, SplitTest, testing::Values(Device::kCuda));

namespace {

class GpuSplitTest : public SplitModelTest {
 protected:
  void SetUp() override {
    if (control_ == nullptr) GTEST_SKIP() << "needs kimi-emulate; run it through CTest";
  }
  void TearDown() override {
    if (control_ != nullptr) {
      EXPECT_TRUE(control_->GetStatistics().live == emulator::Statistics::Live())
          << "something has leaked";
    }
  }

  const emulator::Control* const control_ = emulator::FindControl();
};

TEST_F(GpuSplitTest, ADecodeStepIsOneGraphWithItsCollectives) {
  const std::filesystem::path path = Write(K2());
  const ModelOptions options = Among({2, 1, true}, Device::kCuda, {.precision = Precision::kFast});
  Session session = Session::Create(Model::Open(path, options).value()).value();
  for (const TokenId token : Tokens(3)) session.Append({token}).Check();
  control_->ResetStatistics();
  session.Append({1}).Check();
  const emulator::Statistics counted = control_->GetStatistics();
  EXPECT_EQ(counted.graph_launches, 2);
  EXPECT_EQ(counted.direct_collectives, 0);
  EXPECT_EQ(counted.replayed_collectives, 2 * PlanModel(path, options)->collectives);
}

TEST_F(GpuSplitTest, PeerSumsTakeThePlaceOfNccl) {
  const ModelOptions options = Among({2}, Device::kCuda, {.all_reduce = AllReduce::kPeer});
  for (const auto& config : {K2(), K3()}) {
    const Model model = Open(options, config);
    EXPECT_EQ(model.info().all_reduce, AllReduce::kPeer);
    control_->ResetStatistics();
    EXPECT_LT(RelativeError(Evaluate(model), Evaluate(Open({}, config))), kEqual);
    EXPECT_EQ(control_->GetStatistics().collectives["ncclAllReduce"], 0);
  }
  EXPECT_EQ(Open(Among({2}, Device::kCuda), K2()).info().all_reduce, AllReduce::kNccl);
}

TEST_F(GpuSplitTest, AnAllReduceIsRefusedWhereNoneWouldRun) {
  const std::filesystem::path path = Write(K2());
  const ModelOptions peer = {.all_reduce = AllReduce::kPeer};
  const auto invalid = ErrorCode::kInvalidArgument;
  EXPECT_TRUE(Fails(Model::Open(path, peer), invalid, "tensor_parallel"));
  EXPECT_TRUE(
      Fails(Model::Open(path, Among({1, 2}, Device::kCuda, peer)), invalid, "tensor_parallel"));
  EXPECT_TRUE(Fails(Model::Open(path, Among({2}, Device::kCpu, peer)), invalid, "rules out a GPU"));
}

TEST_F(GpuSplitTest, RanksCaptureAlikeThoughOnlyOneCopiesLogits) {
  const Model model = Open(Among({2}, Device::kCuda), K2());
  for (const std::size_t length : {65, 66}) {
    EXPECT_LT(
        RelativeError(AllLogits(model, Tokens(length)), AllLogits(Open({}, K2()), Tokens(length))),
        kEqual);
  }
}

TEST_F(GpuSplitTest, EachGpuSharesItsWholeExpertsWithTheCpu) {
  const Model model =
      Open(Among({2, 1, true}, Device::kCuda, {.gpu_experts = 1, .stream_tokens = 21}), K3());
  EXPECT_LT(RelativeError(Evaluate(model), Evaluate(Open({}, K3()))), kEqual);
  const ModelCounters counters = model.counters();
  for (const std::uint64_t count :
       {counters.experts_on_gpu, counters.experts_streamed, counters.experts_on_cpu}) {
    EXPECT_GT(count, 0);
  }
}

TEST_F(GpuSplitTest, ThereMustBeAGpuForEachRank) {
  const std::filesystem::path path = Write(K2());
  EXPECT_TRUE(Fails(Model::Open(path, Among({4, 3}, Device::kCuda)), ErrorCode::kInvalidArgument,
                    "12 ranks", "has 8"));
  EXPECT_TRUE(Fails(Model::Open(path, Among({2}, Device::kCuda, {.gpu = 7})),
                    ErrorCode::kInvalidArgument, "has 1"));
  EXPECT_EQ(Model::Open(path, Among({2}, Device::kCuda, {.gpu = 6}))->info().gpu, 6);
  const ModelInfo info = Model::Open(path, Among({4, 3}, Device::kAuto))->info();
  EXPECT_EQ(info.device, Device::kCpu);
  EXPECT_THAT(info.device_note, testing::HasSubstr("a GPU each"));
}

// The threads stand for processes: they share nothing but the id.
TEST_F(GpuSplitTest, AHostBringsItsOwnLauncher) {
  const std::filesystem::path path = Write(K3());
  const auto launch = [&](const ModelOptions& first, const ModelOptions& second, const auto& use) {
    const std::string id = NewNcclId().value();
    auto follower = std::async(std::launch::async, [&, options = second]() mutable {
      options.world = {1, 2, id};
      return Model::Follow(path, options);
    });
    ModelOptions options = first;
    options.world = {0, 2, id};
    use(Model::Open(path, options));
    return follower.get();
  };
  const ModelOptions exact = {.precision = Precision::kExact};
  EXPECT_TRUE(IsOk(launch(exact, exact, [&](const Result<Model>& model) {
    EXPECT_EQ(model->info().tensor_parallel, 2);
    EXPECT_LT(RelativeError(Evaluate(*model), Evaluate(Open({}, K3()))), kEqual);
  })));

  const auto expect_refusal = [](const auto& outcome) {
    EXPECT_TRUE(Fails(outcome, ErrorCode::kFailedPrecondition,
                      "precision is exact on rank 0 and auto on rank 1"));
  };
  expect_refusal(launch(exact, {}, expect_refusal));

  EXPECT_TRUE(Fails(Model::Open(path, {.world = {0, 2, NewNcclId().value()}, .rank_timeout = 0.2}),
                    ErrorCode::kDeviceFailure, "0.2 s"));
}

}  // namespace
}  // namespace kimi::test
