#include <gtest/gtest.h>

#include "cuda/cuda_backend.h"
#include "engine/transactions.h"

namespace kimi::test {
namespace {

// The emulator is slow, and a cancellation is noticed only between layers.
TransactionSetup OnGpu() {
  return {{.device = Device::kCuda, .precision = Precision::kExact},
          [] { return cuda::CreateBackend({.precision = Precision::kExact}).value(); },
          /*stride=*/1000};
}

TEST(CudaTransactions, ACancelledPrefillResumesExactly) { ExpectCancelledPrefillsResume(OnGpu()); }
TEST(CudaTransactions, AFailedCallChangesNothing) { ExpectFailedCallsChangeNothing(OnGpu()); }
TEST(CudaTransactions, ASlotStartsCleanWhateverItHeld) { ExpectSlotsStartClean(OnGpu()); }

}  // namespace
}  // namespace kimi::test
