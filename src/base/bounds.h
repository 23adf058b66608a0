// Bounds on a caller's values that several entry points share.
#pragma once

#include <algorithm>
#include <span>

#include "base/errors.h"
#include "base/numeric.h"
#include "kimi/common.h"

namespace kimi {

inline constexpr Index kMostThreads = 1024;

inline Status CheckTokenIds(std::span<const TokenId> tokens, Index vocab_size) {
  const auto bad =
      std::ranges::find_if(tokens, [&](TokenId id) { return id < 0 || id >= vocab_size; });
  if (bad == tokens.end()) return {};
  return InvalidArgument("token id {} at index {} is outside the vocabulary, 0 to {}", *bad,
                         bad - tokens.begin(), vocab_size - 1);
}

}  // namespace kimi
