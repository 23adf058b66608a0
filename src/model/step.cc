#include "model/step.h"

#include "base/errors.h"

namespace kimi {

Status StepInputs::Column::Reserve(Backend& backend, Index capacity) {
  host_.reserve(capacity);
  KIMI_ASSIGN_OR_RETURN(device_, backend.Allocate(BytesOf<std::int32_t>(capacity), "step inputs"));
  return {};
}

void StepInputs::Column::Upload(Backend& backend) const {
  backend.Upload(device_.as<void>(), host_.data(), BytesOf<std::int32_t>(size()));
}

Status StepInputs::Reserve(Backend& backend, const StepLimits& limits) {
  for (Column* column : {&tokens_, &positions_, &table_starts_, &outputs_}) {
    KIMI_RETURN_IF_ERROR(column->Reserve(backend, limits.rows));
  }
  return pages_.Reserve(backend, limits.pages);
}

void StepInputs::Upload(Backend& backend, std::span<const StepSequence> sequences) {
  const auto columns = {&tokens_, &positions_, &table_starts_, &outputs_, &pages_};
  for (Column* column : columns) column->Clear();
  for (const StepSequence& sequence : sequences) {
    const Index count = std::ssize(sequence.tokens);
    for (Index i = 0; i < count; ++i) {
      if (i >= count - sequence.logit_rows) outputs_.Add(tokens_.size());
      tokens_.Add(sequence.tokens[i]);
      positions_.Add(sequence.first_position + i);
      table_starts_.Add(pages_.size());
    }
    const Index pages = CeilDiv(sequence.first_position + count, kPageTokens);
    for (const std::int32_t page : sequence.pages.first(pages)) pages_.Add(page);
  }
  for (const Column* column : columns) column->Upload(backend);
}

}  // namespace kimi
