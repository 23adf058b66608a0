#pragma once

#include <cstdint>

#include "checkpoint/model_spec.h"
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
  int quads;  // A power of two.
  int split_stride;
};

// Merges the splits of each row and head into `mixed`, which is [rows, heads, latent] in bf16.
void LaunchMlaCombine(Stream& stream, const MlaSpec& spec, Index rows, const MlaPartials& partials,
                      std::uint16_t* mixed);

}  // namespace kimi::cuda
