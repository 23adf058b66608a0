#pragma once

#include <absl/functional/function_ref.h>

#include <span>
#include <vector>

#include "model/step.h"

namespace kimi {

// Cuts a step into passes that follow each other through a pipeline, so that its stages work at the
// same time. It goes by sizes alone, so every rank cuts alike.
class MicroBatches {
 public:
  // `limits` are those of one pass. `spare_state` holds a sequence's between two of them.
  void Reserve(const StepLimits& limits, Index stages, Index vocab_size, float* spare_state);

  // A pass has parts of consecutive sequences, and comes with the number of the first.
  void ForEach(std::span<const StepSequence> step,
               absl::FunctionRef<void(std::span<const StepSequence>, Index)> run);

 private:
  StepSequence Piece(const StepSequence& whole, Index number, Index pieces) const;

  Index most_rows_ = 0;
  Index stages_ = 0;
  Index vocab_size_ = 0;
  float* spare_state_ = nullptr;
  std::vector<StepSequence> pass_;
};

}  // namespace kimi
