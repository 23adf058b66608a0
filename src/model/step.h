// A step is one pass over the weights for a ragged batch. Decode and chunked prefill are both
// steps.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "model/column.h"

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

  // How many of the tokens, which are then all but the first, may be refused later. Each has its
  // logits after the first's in `last_logits`, and `state_after` receives no state but the records
  // for Decoder::Replay().
  Index drafts = 0;
};

// Advances a recurrent state by the first rows that a step with drafts has recorded.
struct Replay {
  const float* state_before;
  float* records;  // That step's `state_after`.
  Index rows;
  float* state_after;
};

struct StepLimits {
  Index rows;
  Index sequences;
  Index context;            // Of one sequence.
  bool calibrates = false;  // Whether steps add to a Tally, and have no logits.
};

// A step's description, laid out in the backend's memory. It stays at the same addresses from step
// to step.
class StepInputs {
 public:
  // A row's record in a layer has `record_size` floats; 0 if none is ever made.
  Status Reserve(Backend& backend, const StepLimits& limits, Index record_size);
  void Upload(Backend& backend, std::span<const StepSequence> sequences);

  // Describes only sequences() and records().
  void Upload(Backend& backend, const Replay& replay);

  const TokenId* tokens() const { return tokens_.device(); }
  BatchRows batch() const {
    return {tokens_.size(),  positions_.device(), table_starts_.device(),
            pages_.device(), kPageBits,           rows_per_sequence_};
  }

  Index longest_sequence() const { return longest_sequence_; }

  // Only those with recurrent state.
  const SequenceRows* sequences() const { return sequences_.device(); }
  Index sequence_count() const { return sequences_.size(); }

  // As in CopyRecordsArgs, or null if no row has one.
  float* const* records() const { return records_.size() > 0 ? records_.device() : nullptr; }

  // The rows that need logits.
  const std::int32_t* outputs() const { return outputs_.device(); }
  Index output_rows() const { return outputs_.size(); }

 private:
  Column<TokenId> tokens_;
  Column<std::int32_t> positions_;
  Column<std::int32_t> table_starts_;
  Column<std::int32_t> outputs_;
  Column<std::int32_t> pages_;
  Column<SequenceRows> sequences_;
  Column<float*> records_;
  Index record_size_ = 0;
  Index longest_sequence_ = 0;
  int rows_per_sequence_ = 1;
};

}  // namespace kimi
