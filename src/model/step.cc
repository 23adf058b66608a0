#include "model/step.h"

#include <algorithm>

#include "base/errors.h"

namespace kimi {
namespace {

std::int32_t Narrow(Index value) { return static_cast<std::int32_t>(value); }

}  // namespace

template <typename T>
Status StepInputs::Column<T>::Reserve(Backend& backend, Index capacity) {
  host_.reserve(capacity);
  KIMI_ASSIGN_OR_RETURN(device_, backend.Allocate(BytesOf<T>(capacity), "step inputs"));
  return {};
}

template <typename T>
void StepInputs::Column<T>::Upload(Backend& backend) const {
  if (size() > 0) backend.Upload(device_.as<void>(), host_.data(), BytesOf<T>(size()));
}

Status StepInputs::Reserve(Backend& backend, const StepLimits& limits) {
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
  longest_sequence_ = 0;
  for (const StepSequence& sequence : sequences) {
    const Index count = std::ssize(sequence.tokens);
    if (sequence.state_after != nullptr) {
      sequences_.Add(
          {sequence.state_before, sequence.state_after, Narrow(tokens_.size()), Narrow(count)});
    }
    for (Index i = 0; i < count; ++i) {
      if (i >= count - sequence.logit_rows) outputs_.Add(Narrow(tokens_.size()));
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
  for (const auto* column : columns) column->Upload(backend);
  sequences_.Upload(backend);
}

}  // namespace kimi
