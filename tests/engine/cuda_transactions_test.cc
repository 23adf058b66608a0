#include <gtest/gtest.h>

#include "cuda/cuda_backend.h"
#include "engine/transactions.h"

namespace kimi::test {
namespace {

Target Gpu() {
  return {Device::kCuda,
          [] { return cuda::CreateBackend({.precision = Precision::kExact}).value(); }};
}

// The emulator is slow, and a cancellation is noticed only between layers.
TEST(CudaTransactions, ACancelledPrefillResumesExactly) {
  ExpectCancelledPrefillsResume(Gpu(), 1000);
}
TEST(CudaTransactions, AFailedCallChangesNothing) { ExpectFailedCallsChangeNothing(Gpu()); }
TEST(CudaTransactions, ASlotStartsCleanWhateverItHeld) { ExpectSlotsStartClean(Gpu()); }

TEST(CudaTransactions, HoldInAHybrid) {
  Target hybrid = Gpu();
  hybrid.experts = ExpertPlace::kCpu;
  ExpectFailedCallsChangeNothing(hybrid);
  ExpectRandomCallsEqualFreshRuns(hybrid, {/*recurrent=*/true, 300, 3});
}

TEST(CudaTransactions, RandomCallsEqualFreshRuns) {
  for (const bool recurrent : {false, true}) {
    ExpectRandomCallsEqualFreshRuns(Gpu(), {recurrent, 2000, 3});
  }
}

}  // namespace
}  // namespace kimi::test
