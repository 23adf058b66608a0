// Rows of a cache in the host's memory, to and from float32.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "backend/operations.h"

namespace kimi {

inline void StoreCacheRow(const CacheLayer& cache, Index slot, const float* values) {
  std::uint8_t* row = cache.Row(slot);
  if (cache.type == CacheType::kFp8) {
    cache.fp8().Encode(values, row);
  } else if (cache.type == CacheType::kBf16) {
    std::transform(values, values + cache.width, reinterpret_cast<std::uint16_t*>(row),
                   [](float value) { return FloatToBf16(value); });
  } else {
    std::copy_n(values, cache.width, reinterpret_cast<float*>(row));
  }
}

inline std::vector<float> LoadCacheRow(const CacheLayer& cache, Index slot) {
  const std::uint8_t* row = cache.Row(slot);
  std::vector<float> values(cache.width);
  if (cache.type == CacheType::kFp8) {
    const Fp8Row layout = cache.fp8();
    Decode(layout.Coded(row), 0, 0, std::span(values).first(layout.coded));
    Decode(layout.Kept(row), 0, 0, std::span(values).last(layout.kept));
  } else {
    const Encoding encoding = cache.type == CacheType::kF32 ? Encoding::kF32 : Encoding::kBf16;
    Decode(MakeMatrix(encoding, 1, cache.width, row), 0, 0, values);
  }
  return values;
}

}  // namespace kimi
