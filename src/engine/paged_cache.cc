#include "engine/paged_cache.h"

#include <numeric>

#include "base/errors.h"

namespace kimi {

Index PagedCache::TokenBytes(std::span<const Index> widths, CacheType type) {
  Index bytes = 0;
  for (const Index width : widths) bytes += CacheLayer{nullptr, type, width}.row_bytes();
  return bytes;
}

Status PagedCache::Reserve(Backend& backend, std::span<const Index> widths, CacheType type,
                           Index pages) {
  for (const Index width : widths) {
    CacheLayer layer{nullptr, type, width};
    KIMI_ASSIGN_OR_RETURN(Buffer memory,
                          backend.Allocate(pages * kPageTokens * layer.row_bytes(),
                                           "a layer's cache; use a shorter context"));
    layer.data = memory.as<void>();
    memory_.push_back(std::move(memory));
    layers_.push_back(layer);
  }
  pages_ = pages;
  free_.resize(pages);
  std::iota(free_.rbegin(), free_.rend(), 0);
  return {};
}

Status PagedCache::Grow(PageTable& table, Index tokens) {
  const Index needed = CeilDiv(tokens, kPageTokens) - std::ssize(table);
  const std::lock_guard lock(mutex_);
  if (needed > std::ssize(free_)) {
    return OutOfMemory(
        "the cache has room for {} more of its {} tokens, but {} are needed; clear or destroy "
        "other sessions, or open the model with a larger cache_tokens",
        std::ssize(free_) * kPageTokens, pages_ * kPageTokens, needed * kPageTokens);
  }
  if (needed > 0) {
    table.insert(table.end(), free_.rbegin(), free_.rbegin() + needed);
    free_.resize(free_.size() - needed);
  }
  return {};
}

void PagedCache::Shrink(PageTable& table, Index tokens) noexcept {
  const std::lock_guard lock(mutex_);
  for (; std::ssize(table) > CeilDiv(tokens, kPageTokens); table.pop_back()) {
    free_.push_back(table.back());
  }
}

}  // namespace kimi
