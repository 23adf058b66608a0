#include "engine/paged_cache.h"

#include "base/errors.h"
#include "model/decoder.h"
#include "model/draft/draft.h"

namespace kimi {

std::vector<CacheLayer> PagedCache::LayersOf(const ModelSpec& spec, CacheType type) {
  std::vector<CacheLayer> layers = Decoder::CacheLayers(spec, type);
  for (const CacheLayer& layer : Draft::CacheLayers(spec.draft)) layers.push_back(layer);
  return layers;
}

Index PagedCache::TokenBytes(std::span<const CacheLayer> layers) {
  Index bytes = 0;
  for (const CacheLayer& layer : layers) bytes += layer.row_bytes();
  return bytes;
}

Status PagedCache::Reserve(Backend& backend, std::span<const CacheLayer> layers, Index pages) {
  for (CacheLayer layer : layers) {
    KIMI_ASSIGN_OR_RETURN(Buffer memory,
                          backend.Allocate(pages * kPageTokens * layer.row_bytes(),
                                           "a layer's cache; use a shorter context"));
    layer.data = memory.as<void>();
    memory_.push_back(std::move(memory));
    layers_.push_back(layer);
  }
  return {};
}

void PagedCache::CopyRows(Backend& backend, PageId from, PageId to, Index rows) const {
  for (const CacheLayer& layer : layers_) {
    backend.Download(layer.Row(to * kPageTokens), layer.Row(from * kPageTokens),
                     rows * layer.row_bytes());
  }
}

}  // namespace kimi
