#pragma once

#include <cstdint>

#include "backend/operations.h"
#include "cuda/stream.h"

namespace kimi::cuda {

// Where the partial results of one row lie: that of head h over split s is number
// first + s * MlaPartials::split_stride + h.
struct alignas(8) MlaSplits {
  int first;
  int count;
};

// What queries have gathered from separate spans of the cache, not yet divided by their weights.
struct MlaPartials {
  MlaSplits* splits;  // [rows]
  float2* states;     // The softmax's ceiling, and its sum of weights.
  // `quads` for each partial result, as tensor cores leave them: number 4i + c holds columns
  // 16i + 2c + {0, 1, 8, 9}.
  float4* sums;
  int quads;  // A power of two, and at least 32. Columns past the latent's end hold 0.
  int split_stride;
};

// Merges the splits of each row and head into `mixed`, which is [rows, heads, latent] in bf16.
void LaunchMlaCombine(Stream& stream, const MlaSpec& spec, Index rows, const MlaPartials& partials,
                      std::uint16_t* mixed);

// Merges them likewise and applies value_up, which ends the operation: for up to kFewRows rows, and
// a matrix that SuitsPieces(). `arrivals` has a counter for each head, which holds 0.
void LaunchMlaValues(Stream& stream, const MlaAttendArgs& args, const MlaPartials& partials,
                     float* scratch, unsigned* arrivals);
Index MlaValuesScratchBytes(const Gpu& gpu, const MlaSpec& spec, Index max_rows);

}  // namespace kimi::cuda
