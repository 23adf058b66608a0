#pragma once

#include "engine/ranks/rank.h"

namespace kimi {

// Carries out rank 0's orders, until it has no more or the ranks lose each other.
Status FollowOrders(Rank& rank);

}  // namespace kimi
