#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "backend/backend.h"

namespace kimi {

// A sequence's pages, in the order of its positions.
using PageTable = std::vector<std::int32_t>;

// The one pool of cache pages that all sequences draw on. A page has the same number in every
// layer. Safe to use from any thread.
class PagedCache {
 public:
  // The bytes that one token takes in layers of these widths.
  static Index TokenBytes(std::span<const Index> widths, CacheType type);

  Status Reserve(Backend& backend, std::span<const Index> widths, CacheType type, Index pages);

  std::span<const CacheLayer> layers() const { return layers_; }

  // Adds pages to `table` until it covers `tokens`, or fails and adds none.
  Status Grow(PageTable& table, Index tokens);

  // Takes back the pages of `table` that `tokens` do not need.
  void Shrink(PageTable& table, Index tokens) noexcept;

 private:
  std::vector<Buffer> memory_;
  std::vector<CacheLayer> layers_;
  Index pages_ = 0;

  std::mutex mutex_;
  std::vector<std::int32_t> free_;  // A stack, so that memory already in use is used again first.
};

}  // namespace kimi
