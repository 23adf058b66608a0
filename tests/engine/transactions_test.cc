#include "engine/transactions.h"

#include <gtest/gtest.h>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/kernels.h"

namespace kimi::test {
namespace {

TransactionSetup OnCpu() {
  return {{.device = Device::kCpu, .precision = Precision::kExact}, [] {
            return CreateCpuBackend({cpu::BestInstructionSet(), Precision::kExact, 1}).value();
          }};
}

TEST(Transactions, ACancelledPrefillResumesExactly) { ExpectCancelledPrefillsResume(OnCpu()); }
TEST(Transactions, AFailedCallChangesNothing) { ExpectFailedCallsChangeNothing(OnCpu()); }
TEST(Transactions, ASlotStartsCleanWhateverItHeld) { ExpectSlotsStartClean(OnCpu()); }

}  // namespace
}  // namespace kimi::test
