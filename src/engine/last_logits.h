#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "engine/engine.h"

namespace kimi {

// The logits that follow a sequence's last token, all finite. They stay in the backend's memory
// until they are asked for, so greedy decoding moves one token id a step and no more.
//
// A call that fails leaves the row as it was. The engine must outlive the object.
class LastLogits {
 public:
  static Result<LastLogits> Create(Engine& engine);

  // Runs a step that asks for one row of logits, and takes that row.
  Status Evaluate(const StepSequence& step, const std::atomic<bool>& cancelled);

  // Takes a row that is already on the host.
  void Assign(std::span<const float> row);

  // The token with the largest logit, the lowest among equals.
  TokenId best() const { return best_; }

  // Valid until another row is taken.
  Result<std::span<const float>> Values();

 private:
  LastLogits(Engine& engine, Buffer memory);

  Status DescribeNonFinite(Index position);

  Engine* engine_;
  Index vocab_size_;
  Buffer memory_;
  float* row_;
  float* spare_row_;               // Filled first, then exchanged with `row_`.
  std::vector<float> host_copy_;   // Room for a row that is downloaded or assigned.
  std::span<const float> values_;  // Empty while the host has not got the row.
  TokenId best_ = -1;
};

// Fails unless these whole rows, the first of which follows `first_position`, are finite.
Status CheckFinite(std::span<const float> logits, Index vocab_size, Index first_position);

}  // namespace kimi
