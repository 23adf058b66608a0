#include "engine/transactions.h"

#include <gtest/gtest.h>

namespace kimi::test {
namespace {

TEST(Transactions, ACancelledPrefillResumesExactly) {
  ExpectCancelledPrefillsResume(CpuTarget(), 1);
}
TEST(Transactions, AFailedCallChangesNothing) { ExpectFailedCallsChangeNothing(CpuTarget()); }
TEST(Transactions, ASlotStartsCleanWhateverItHeld) { ExpectSlotsStartClean(CpuTarget()); }

TEST(Transactions, HoldWithExpertsOnDisk) {
  Target target = CpuTarget();
  target.experts = ExpertPlace::kDisk;
  ExpectFailedCallsChangeNothing(target);
  ExpectRandomCallsEqualFreshRuns(target, {/*recurrent=*/true, 500, 1});
}

// With --gtest_shuffle, each repetition takes other walks.
TEST(Transactions, RandomCallsEqualFreshRuns) {
  const auto seed = static_cast<std::uint32_t>(
      GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() : 1);
  for (const bool recurrent : {false, true}) {
    ExpectRandomCallsEqualFreshRuns(CpuTarget(), {recurrent, 4000, seed});
    ExpectRandomCallsEqualFreshRuns(CpuTarget(), {recurrent, 1000, seed, /*reuse_prefixes=*/false});
  }
}

}  // namespace
}  // namespace kimi::test
