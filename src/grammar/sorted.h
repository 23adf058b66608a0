// Sets kept as sorted lists.
#pragma once

#include <algorithm>

namespace kimi::grammar {

template <typename List>
void SortDistinct(List& list) {
  std::ranges::sort(list);
  list.erase(std::unique(list.begin(), list.end()), list.end());
}

}  // namespace kimi::grammar
