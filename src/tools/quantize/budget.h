// Spending a number of bytes where they take away the most error.
#pragma once

#include <span>
#include <vector>

#include "base/numeric.h"

namespace kimi::tools {

struct Offer {
  Index bytes;
  double error;
};
using Offers = std::vector<Offer>;  // For one tensor; not empty.

// The index of an offer for each tensor, for a low sum of errors and at most `most` bytes, which
// must be enough for the smallest offers. The bytes reach `least` too if they can, unless each
// tensor has its lowest error with fewer.
std::vector<std::size_t> Spend(std::span<const Offers> tensors, Index least, Index most);

}  // namespace kimi::tools
