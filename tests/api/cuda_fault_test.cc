// The emulator makes a kernel fault some tokens into this test.
#include "api/cuda_fixture.h"

namespace kimi::test {
namespace {

using CudaFault = EmulatedTest;

TEST_F(CudaFault, IsAnErrorThatLeavesSessionsAsTheyWere) {
  const auto failure = ErrorCode::kDeviceFailure;
  const Model model = OpenOnGpu();
  Session fetched = Session::Create(model).value();
  fetched.Append(Tokens(2)).Check();
  const std::vector<float> logits = LogitsOf(fetched);

  Session session = Session::Create(model).value();
  std::vector<TokenId> kept;
  Status status;
  while ((status = session.Append({5})).ok()) kept.push_back(5);
  ASSERT_TRUE(Fails(status, failure, "illegal"));
  ASSERT_FALSE(kept.empty());

  Sampler sampler = Sampler::Create().value();
  EXPECT_TRUE(Fails(session.Append({5}), failure));
  EXPECT_TRUE(Fails(session.Logits(), failure));
  EXPECT_TRUE(Fails(sampler.Sample(session), failure));
  EXPECT_TRUE(Fails(session.SaveToMemory(), failure));
  EXPECT_THAT(session.Tokens().value(), testing::ElementsAreArray(kept));
  EXPECT_TRUE(Fails(fetched.Append({5}), failure));
  EXPECT_EQ(LogitsOf(fetched), logits);

  EXPECT_TRUE(Fails(Model::Open(Write(), {Device::kCuda}), failure, "GPU 0"));
  EXPECT_EQ(Model::Open(Write())->info().device, Device::kCpu);
  control_->ClearFault();  // A GPU that has failed frees nothing, which would look like a leak.
}

}  // namespace
}  // namespace kimi::test
