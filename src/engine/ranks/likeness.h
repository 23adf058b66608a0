// What processes tell each other before they plan.
#pragma once

#include "engine/planning/rank_plans.h"
#include "engine/ranks/peers.h"

namespace kimi {

// Fails on all ranks, naming the difference, unless they have the same model, build and settings.
// What concerns only its own machine, each may choose for itself.
Status CheckLikeness(Peers& peers, const Checkpoint& checkpoint, const ModelOptions& options);

Result<Seat> FindSeat(Peers& peers);

}  // namespace kimi
