// Drafts without a model: what followed the sequence's last tokens when they occurred before.
#pragma once

#include <span>

#include "base/numeric.h"
#include "kimi/common.h"

namespace kimi {

struct Recurrence {
  Index length = 0;  // Of the match; 0 if there is none worth following.
  Index next = 0;    // The position after it.
};

// The longest earlier match of the end of `tokens`, and the latest among equals.
Recurrence FindRecurrence(std::span<const TokenId> tokens);

}  // namespace kimi
