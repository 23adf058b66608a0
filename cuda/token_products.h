#pragma once

#include <span>

#include "cuda/experts.h"
#include "cuda/kernels/token_product.h"
#include "cuda/scratch.h"
#include "cuda/stream.h"

namespace kimi::cuda {

// Gives the token product what it does better than the general kernels, in `fast`. Each function
// returns whether it has launched its operations, and has otherwise launched nothing.
class TokenProducts {
 public:
  TokenProducts(Stream& stream, Scratch& scratch, const Experts& experts, Precision precision)
      : stream_(stream),
        scratch_(scratch),
        experts_(experts),
        fast_(precision == Precision::kFast) {}

  // In one launch, for products that are independent. `norm` is null, or one that has yet to run
  // and whose output is the input of the first.
  bool Project(std::span<const LinearArgs> linears, const RmsNormArgs* norm);

  // In two launches. `shared` is null, or runs beside them as in a FeedForward; unless
  // `accumulate`, it overwrites its output.
  bool RunExperts(const GroupedExpertsArgs& routed, const FfnArgs* shared = nullptr,
                  bool accumulate = true);

 private:
  Stream& stream_;
  Scratch& scratch_;
  const Experts& experts_;
  bool fast_;
};

}  // namespace kimi::cuda
