#pragma once

#include "backend/operations.h"

namespace kimi::cuda {

inline Index QueryWidth(const MlaSpec& spec) { return spec.nope_dim + spec.rope_dim; }

// The same operation on `count` of its rows, from `first`.
inline MlaAttendArgs RowsOf(MlaAttendArgs args, Index first, Index count) {
  args.batch.rows = count;
  args.batch.positions += first;
  args.batch.table_starts += first;
  args.queries += first * args.spec.heads * QueryWidth(args.spec);
  args.out += first * args.spec.heads * args.spec.value_dim;
  return args;
}

}  // namespace kimi::cuda
