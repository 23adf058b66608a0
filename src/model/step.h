// A step is one pass over the weights for a ragged batch. Decode and chunked prefill are both
// steps.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/backend.h"

namespace kimi {

// One sequence's part of a step.
struct StepSequence {
  std::span<const TokenId> tokens;      // At least one, each in the vocabulary.
  Index first_position;                 // All earlier positions are in the cache.
  std::span<const std::int32_t> pages;  // Covering every position, these tokens' included.
  Index logit_rows;                     // How many of the last tokens need logits.
};

struct StepLimits {
  Index rows;
  Index pages;  // In all page tables together.
};

// A step's description, laid out in the backend's memory. It stays at the same addresses from step
// to step.
class StepInputs {
 public:
  Status Reserve(Backend& backend, const StepLimits& limits);
  void Upload(Backend& backend, std::span<const StepSequence> sequences);

  const TokenId* tokens() const { return tokens_.device(); }
  BatchRows batch() const {
    return {tokens_.size(), positions_.device(), table_starts_.device(), pages_.device()};
  }

  // The rows that need logits.
  const std::int32_t* outputs() const { return outputs_.device(); }
  Index output_rows() const { return outputs_.size(); }

 private:
  // Integers that are collected on the host and then copied.
  class Column {
   public:
    Status Reserve(Backend& backend, Index capacity);
    void Clear() { host_.clear(); }
    void Add(Index value) { host_.push_back(static_cast<std::int32_t>(value)); }
    void Upload(Backend& backend) const;
    Index size() const { return std::ssize(host_); }
    const std::int32_t* device() const { return device_.as<std::int32_t>(); }

   private:
    std::vector<std::int32_t> host_;
    Buffer device_;
  };

  Column tokens_;
  Column positions_;
  Column table_starts_;
  Column outputs_;
  Column pages_;
};

}  // namespace kimi
