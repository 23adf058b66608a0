#include "engine/drafting/lookup.h"

namespace kimi {
namespace {

constexpr Index kShortestMatch = 2;
constexpr Index kLongestMatch = 16;  // It ends the search, which is therefore linear.

}  // namespace

Recurrence FindRecurrence(std::span<const TokenId> tokens) {
  const Index last = std::ssize(tokens) - 1;
  Recurrence best;
  for (Index end = last - 1; end >= 0 && best.length < kLongestMatch; --end) {
    Index length = 0;
    while (length <= end && length < kLongestMatch &&
           tokens[end - length] == tokens[last - length]) {
      ++length;
    }
    if (length >= kShortestMatch && length > best.length) best = {length, end + 1};
  }
  return best;
}

}  // namespace kimi
