// Choosing experts.
#pragma once

#include "backend/operations.h"
#include "cuda/stream.h"

namespace kimi::cuda {

// A block keeps a few values for each expert in shared memory.
inline constexpr Index kMaxExperts = 8000;

// Chooses from the router's logits, which are [rows, stride].
struct SelectExperts {
  RouteArgs args;
  const float* logits;
  Index stride;
};
void Launch(Stream& stream, const SelectExperts& params);

}  // namespace kimi::cuda
