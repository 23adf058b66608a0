#include "model/step.h"

#include <algorithm>

#include "base/errors.h"

namespace kimi {

Status StepInputs::Reserve(Backend& backend, const StepLimits& limits, Index record_size) {
  record_size_ = record_size;
  if (record_size > 0) KIMI_RETURN_IF_ERROR(records_.Reserve(backend, limits.rows));
  for (auto* column : {&tokens_, &positions_, &table_starts_, &outputs_}) {
    KIMI_RETURN_IF_ERROR(column->Reserve(backend, limits.rows));
  }
  KIMI_RETURN_IF_ERROR(sequences_.Reserve(backend, limits.sequences));
  return pages_.Reserve(backend, limits.sequences * CeilDiv(limits.context, kPageTokens));
}

void StepInputs::Upload(Backend& backend, std::span<const StepSequence> sequences) {
  const auto columns = {&tokens_, &positions_, &table_starts_, &outputs_, &pages_};
  for (auto* column : columns) column->Clear();
  sequences_.Clear();
  records_.Clear();
  const bool records = record_size_ > 0 && std::ranges::any_of(sequences, [](const auto& sequence) {
                         return sequence.drafts > 0;
                       });
  longest_sequence_ = 0;
  for (const StepSequence& sequence : sequences) {
    const Index count = std::ssize(sequence.tokens);
    if (sequence.state_after != nullptr) {
      sequences_.Add(
          {sequence.state_before, sequence.state_after, Narrow(tokens_.size()), Narrow(count)});
    }
    const bool recorded = sequence.drafts > 0 && sequence.state_after != nullptr;
    for (Index i = 0; i < count; ++i) {
      if (i >= count - sequence.logit_rows) outputs_.Add(Narrow(tokens_.size()));
      if (records) records_.Add(recorded ? sequence.state_after + i * record_size_ : nullptr);
      tokens_.Add(std::max(sequence.tokens[i], 0));
      positions_.Add(Narrow(sequence.first_position + i));
      table_starts_.Add(Narrow(pages_.size()));
    }
    const Index length = sequence.first_position + count;
    longest_sequence_ = std::max(longest_sequence_, length);
    for (const std::int32_t page : sequence.pages.first(CeilDiv(length, kPageTokens))) {
      pages_.Add(page);
    }
  }
  rows_per_sequence_ = Narrow(tokens_.size() / std::max<Index>(std::ssize(sequences), 1));
  for (const auto* column : columns) column->Upload(backend);
  sequences_.Upload(backend);
  records_.Upload(backend);
}

void StepInputs::Upload(Backend& backend, const Replay& replay) {
  sequences_.Clear();
  records_.Clear();
  sequences_.Add({replay.state_before, replay.state_after, 0, Narrow(replay.rows)});
  for (Index i = 0; i < replay.rows; ++i) records_.Add(replay.records + i * record_size_);
  sequences_.Upload(backend);
  records_.Upload(backend);
}

}  // namespace kimi
