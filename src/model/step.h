// A step is one pass over the weights for a ragged batch. Decode and chunked prefill are both
// steps.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/backend.h"

namespace kimi {

// Rows in the host's memory that take the place of tokens' embeddings, from a position on.
struct EmbeddedRows {
  Index position;
  std::span<const float> values;
};

// One sequence's part of a step.
struct StepSequence {
  std::span<const TokenId> tokens;      // At least one, each in the vocabulary or negative.
  Index first_position;                 // All earlier positions are in the cache.
  std::span<const std::int32_t> pages;  // Covering every position, these tokens' included.
  float* last_logits;                   // For the last token's, in the backend's memory.
  const float* state_before = nullptr;  // As in SequenceRows. Both are null if there is no KDA.
  float* state_after = nullptr;
  Index logit_rows = 1;          // How many of the last tokens need logits; at least one.
  float* host_logits = nullptr;  // For all of those rows, or null.
  std::span<const EmbeddedRows>
      embedded;  // Covering all negative tokens, and perhaps other positions.
};

struct StepLimits {
  Index rows;
  Index sequences;
  Index context;  // Of one sequence.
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

  Index longest_sequence() const { return longest_sequence_; }

  // Only those with recurrent state.
  const SequenceRows* sequences() const { return sequences_.device(); }
  Index sequence_count() const { return sequences_.size(); }

  // The rows that need logits.
  const std::int32_t* outputs() const { return outputs_.device(); }
  Index output_rows() const { return outputs_.size(); }

 private:
  // Values that are collected on the host and then copied.
  template <typename T>
  class Column {
   public:
    Status Reserve(Backend& backend, Index capacity);
    void Add(T value) { host_.push_back(value); }
    void Clear() { host_.clear(); }
    void Upload(Backend& backend) const;
    Index size() const { return std::ssize(host_); }
    const T* device() const { return device_.as<T>(); }

   private:
    std::vector<T> host_;
    Buffer device_;
  };

  Column<TokenId> tokens_;
  Column<std::int32_t> positions_;
  Column<std::int32_t> table_starts_;
  Column<std::int32_t> outputs_;
  Column<std::int32_t> pages_;
  Column<SequenceRows> sequences_;
  Index longest_sequence_ = 0;
};

}  // namespace kimi
