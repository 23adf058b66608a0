#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/backend.h"

namespace kimi {

using PageId = std::int32_t;

// The memory of the cache. A page has the same number in every layer.
class PagedCache {
 public:
  // The target's and then the draft's, without their memory.
  static std::vector<CacheLayer> LayersOf(const ModelSpec& spec, CacheType type);

  // The bytes that one token takes in these layers.
  static Index TokenBytes(std::span<const CacheLayer> layers);

  Status Reserve(Backend& backend, std::span<const CacheLayer> layers, Index pages);

  std::span<const CacheLayer> layers() const { return layers_; }

  // Queues a copy of a page's first `rows` rows, in every layer.
  void CopyRows(Backend& backend, PageId from, PageId to, Index rows) const;

 private:
  std::vector<Buffer> memory_;
  std::vector<CacheLayer> layers_;
};

}  // namespace kimi
