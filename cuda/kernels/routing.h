// Choosing experts.
#pragma once

#include "backend/operations.h"
#include "cuda/kernels/product.h"
#include "cuda/stream.h"

namespace kimi::cuda {

// A block keeps a few values for each expert in shared memory.
inline constexpr Index kMaxExperts = 8000;

// Chooses from the router's logits, which are [rows, stride].
struct SelectExperts {
  RouteArgs args;
  const float* logits;
  Index stride;
  Index first = 0;  // Choices outside [first, end) become kNoExpert, and keep their weights.
  Index end = kMaxExperts;
};
void Launch(Stream& stream, const SelectExperts& params);

// The same in the launch that computes the logits, for a product that LaunchGemv() takes. Nothing
// is rounded. `arrivals` are two counters for each row, which hold 0.
void LaunchRouter(Stream& stream, const Product& logits, const Norm& norm,
                  const SelectExperts& select, unsigned* arrivals);

}  // namespace kimi::cuda
