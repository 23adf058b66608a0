#pragma once

#include <absl/hash/hash.h>

#include <unordered_map>

namespace kimi {

// Not Abseil's own table, which corrupts the heap if it is destroyed after failing to grow.
template <typename Key, typename Mapped>
using HashMap = std::unordered_map<Key, Mapped, absl::Hash<Key>>;

}  // namespace kimi
