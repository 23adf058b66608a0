// What attention and the indexer both do with a ragged batch.
#pragma once

#include "backend/cache_rows.h"
#include "backend/operations.h"

namespace kimi::cpu {

// Stores `values` at the position of one row of a batch.
inline void WriteCacheRow(const CacheLayer& cache, const BatchRows& batch, Index row,
                          const float* values) {
  StoreCacheRow(cache, batch.Slot(row, batch.positions[row]), values);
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
