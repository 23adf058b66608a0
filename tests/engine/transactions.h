// Checks that a recurrent model's sequence survives being stopped at any point, on any backend.
#pragma once

#include <functional>
#include <memory>

#include "backend/backend.h"
#include "engine/plan.h"

namespace kimi::test {

struct TransactionSetup {
  ModelOptions options;  // In exact precision.
  std::function<std::unique_ptr<Backend>()> create_backend;
  Index stride = 1;  // From one operation that is tried to the next. Every layer is always tried.
};

// Cancels a prefill of 200 tokens at each operation in turn, and resumes it.
void ExpectCancelledPrefillsResume(const TransactionSetup& setup);

// Makes each step of an Append() fail in turn, after all its work is done; and one for want of a
// slot.
void ExpectFailedCallsChangeNothing(const TransactionSetup& setup);

// Fills every free slot of recurrent state with NaN before each call.
void ExpectSlotsStartClean(const TransactionSetup& setup);

}  // namespace kimi::test
