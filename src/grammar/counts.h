// Bounds on a number of characters, items or members.
#pragma once

#include <algorithm>

#include "base/numeric.h"

namespace kimi::grammar {

struct Counts {
  static constexpr Index kUnbounded = Index{1} << 60;  // Sums of a few cannot overflow.

  void Intersect(Counts other) {
    least = std::max(least, other.least);
    most = std::min(most, other.most);
  }

  bool empty() const { return least > most; }
  bool contains(Index count) const { return count >= least && count <= most; }

  Index least = 0;
  Index most = kUnbounded;
};

}  // namespace kimi::grammar
