// What attention and the indexer both do with a ragged batch.
#pragma once

#include <algorithm>

#include "backend/operations.h"

namespace kimi::cpu {

// Stores `values` at the position of one row of a batch.
inline void WriteCacheRow(const CacheLayer& cache, const BatchRows& batch, Index row,
                          const float* values) {
  void* slot = cache.Row(batch.Slot(row, batch.positions[row]));
  if (cache.type == CacheType::kF32) {
    std::copy_n(values, cache.width, static_cast<float*>(slot));
  } else {
    std::transform(values, values + cache.width, static_cast<std::uint16_t*>(slot),
                   [](float value) { return FloatToBf16(value); });
  }
}

// The end of the rows from `first` that are consecutive positions of one sequence.
inline Index EndOfRun(const BatchRows& batch, Index first) {
  Index end = first;
  while (end < batch.rows && batch.table_starts[end] == batch.table_starts[first] &&
         batch.positions[end] == batch.positions[first] + (end - first)) {
    ++end;
  }
  return end;
}

}  // namespace kimi::cpu
