// On two emulated GPUs.
#include "drafts/fixture.h"
#include "emulator/control.h"

namespace kimi::test {

using enum DraftLayout;
constexpr Device kCuda = Device::kCuda;

INSTANTIATE_TEST_SUITE_P(Cuda, DraftReferenceTest, testing::Values(kCuda));
INSTANTIATE_TEST_SUITE_P(Cuda, DraftSequenceTest,
                         testing::Values(DraftCase{kCuda, false, kDFlash},
                                         DraftCase{kCuda, true, kMla, 1, 2, 2, 16},
                                         DraftCase{kCuda, true, kWindowed, 2}),
                         testing::PrintToStringParamName());

namespace {

class DraftGraphTest : public DraftSequenceTest {};
INSTANTIATE_TEST_SUITE_P(Cuda, DraftGraphTest, testing::Values(DraftCase{kCuda, true, kMla, 2}),
                         testing::PrintToStringParamName());

// What is launched by itself is only the search for each row's best token.
TEST_P(DraftGraphTest, ARoundOfDraftsReplaysGraphs) {
  const emulator::Control* control = emulator::FindControl();
  if (control == nullptr) GTEST_SKIP() << "needs kimi-emulate; run it through CTest";
  Sequence sequence(Open());
  sequence.Append(Tokens(2), nullptr).Check();
  TokenId anchor = 3;
  for (int round = 0; round < 4; ++round) {
    control->ResetStatistics();
    anchor = Draft(sequence, anchor).tokens[0] == 1 ? 2 : 1;
  }
  const emulator::Statistics counted = control->GetStatistics();
  EXPECT_EQ(counted.direct_collectives, 0);
  EXPECT_GT(counted.replayed_collectives, 0);
  EXPECT_EQ(counted.direct_launches, kDrafts + 2 * (1 + kDrafts));
  EXPECT_TRUE(DraftsEqualFresh(sequence));
}

}  // namespace
}  // namespace kimi::test
