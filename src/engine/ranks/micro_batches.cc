#include "engine/ranks/micro_batches.h"

#include <algorithm>

namespace kimi {
namespace {

// Each pass reads the dense weights again. With fewer sequences, that costs more than it overlaps.
constexpr Index kFewestSequences = 4;

}  // namespace

void MicroBatches::Reserve(const StepLimits& limits, Index stages, Index vocab_size,
                           float* spare_state) {
  most_rows_ = limits.rows;
  stages_ = stages;
  vocab_size_ = vocab_size;
  spare_state_ = spare_state;
  pass_.reserve(limits.sequences);
}

// A sequence that is cut begins a pass, so that no two need the spare state in the same one.
void MicroBatches::ForEach(std::span<const StepSequence> step,
                           absl::FunctionRef<void(std::span<const StepSequence>, Index)> run) {
  const Index count = std::ssize(step);
  const Index most_sequences =
      CeilDiv(count, std::clamp<Index>(count / kFewestSequences, 1, stages_));
  Index first = 0;
  Index rows = 0;
  pass_.clear();
  for (Index i = 0; i < count; ++i) {
    const Index pieces = CeilDiv(std::ssize(step[i].tokens), most_rows_);
    for (Index number = 0; number < pieces; ++number) {
      const StepSequence piece = Piece(step[i], number, pieces);
      if (rows + std::ssize(piece.tokens) > most_rows_ || std::ssize(pass_) == most_sequences) {
        run(pass_, std::exchange(first, i));
        pass_.clear();
        rows = 0;
      }
      pass_.push_back(piece);
      rows += std::ssize(piece.tokens);
    }
  }
  run(pass_, first);
}

StepSequence MicroBatches::Piece(const StepSequence& whole, Index number, Index pieces) const {
  const Index begin = number * most_rows_;
  const Index end = std::min(begin + most_rows_, std::ssize(whole.tokens));
  StepSequence piece = whole;
  piece.tokens = whole.tokens.subspan(begin, end - begin);
  piece.first_position += begin;

  // State is never updated in place, so it goes to and fro, and ends where it is wanted.
  if (whole.state_after != nullptr) {
    const auto after = [&](Index i) {
      return (pieces - i) % 2 == 1 ? whole.state_after : spare_state_;
    };
    if (number > 0) piece.state_before = after(number - 1);
    piece.state_after = after(number);
  }
  const Index first_output = std::ssize(whole.tokens) - whole.logit_rows;
  const Index from = std::max(begin, first_output);
  piece.logit_rows = std::max<Index>(end - from, 1);
  piece.host_logits = whole.host_logits != nullptr && end > from
                          ? whole.host_logits + (from - first_output) * vocab_size_
                          : nullptr;
  return piece;
}

}  // namespace kimi
