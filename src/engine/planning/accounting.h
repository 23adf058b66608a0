#pragma once

#include "engine/planning/plan.h"

namespace kimi {

// The most that is read ahead of weights that are being rounded or copied to a GPU.
inline constexpr Index kLoadAheadBytes = Index{128} << 20;

// All the memory that running by a plan can take.
Result<Ledger> Account(const Plan& plan);

Index TokenBytes(const Plan& plan);  // In the cache.

// Those of the sessions that it is planned for, each in a call; the checkpoints; and the spare.
Index PlannedSnapshots(const Plan& plan);

}  // namespace kimi
