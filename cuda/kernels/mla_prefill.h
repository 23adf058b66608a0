#pragma once

#include <cstdint>

#include "backend/operations.h"
#include "cuda/stream.h"

namespace kimi::cuda {

// Consecutive tokens of one sequence, in bf16. Each array has zeros up to a whole number of pages.
struct MlaSlab {
  const std::uint16_t* cache_rows;  // [tokens, latent + rope]
  const std::uint16_t* keys;        // [heads, tokens, nope]
  const std::uint16_t* values;      // [heads, tokens, value]
  Index tokens;
  Index first_position;  // Of the rows that attend, counted from the slab's start. Not negative.
  bool resumes;          // Whether they have attended to a slab before this one.
};

bool MlaPrefillCovers(const MlaSpec& spec);

// Writes `tokens` rows of a bf16 or FP8 cache to `cache_rows`, and zeros up to a whole number of
// pages. They are of the sequence of the batch's first row, from `start`, which is the start of a
// page.
void LaunchMlaGather(Stream& stream, const BatchRows& batch, const CacheLayer& cache, Index start,
                     Index tokens, std::uint16_t* cache_rows);

// Attends to one slab, for consecutive rows of its sequence and a positive scale. A row that stands
// within the slab gets its result. A later one keeps what it has gathered in `args.out` and in
// `states`, which is [rows, heads], for the next slab.
void LaunchMlaPrefill(Stream& stream, const MlaAttendArgs& args, const MlaSlab& slab,
                      float2* states);

}  // namespace kimi::cuda
