#include "engine/last_logits.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"

namespace kimi {
namespace {

// Floats from one row to the next, so that both are aligned as an allocation is.
Index RowStride(Index vocab_size) {
  return RoundUp(vocab_size, kPlacementAlignment / BytesOf<float>(1));
}

}  // namespace

Result<LastLogits> LastLogits::Create(Engine& engine) {
  const Index bytes = BytesOf<float>(2 * RowStride(engine.plan().spec.vocab_size));
  KIMI_ASSIGN_OR_RETURN(Buffer memory, engine.Allocate(bytes, "a session's logits"));
  return LastLogits(engine, std::move(memory));
}

LastLogits::LastLogits(Engine& engine, Buffer memory)
    : engine_(&engine),
      vocab_size_(engine.plan().spec.vocab_size),
      memory_(std::move(memory)),
      row_(memory_.as<float>()),
      spare_row_(row_ + RowStride(vocab_size_)),
      host_copy_(vocab_size_) {}

Status LastLogits::Evaluate(const StepSequence& step, const std::atomic<bool>& cancelled) {
  KIMI_ASSIGN_OR_RETURN(const TokenId best, engine_->StepToBestToken(step, spare_row_, cancelled));
  if (best < 0) return DescribeNonFinite(step.first_position + std::ssize(step.tokens) - 1);
  std::swap(row_, spare_row_);
  best_ = best;
  values_ = engine_->in_host_memory() ? std::span(row_, vocab_size_) : std::span<float>();
  return {};
}

void LastLogits::Assign(std::span<const float> row) {
  std::ranges::copy(row, host_copy_.begin());
  best_ = static_cast<TokenId>(std::ranges::max_element(row) - row.begin());
  values_ = host_copy_;
}

Result<std::span<const float>> LastLogits::Values() {
  if (values_.empty()) {
    KIMI_RETURN_IF_ERROR(engine_->Download(host_copy_.data(), row_, BytesOf<float>(vocab_size_)));
    values_ = host_copy_;
  }
  return values_;
}

Status LastLogits::DescribeNonFinite(Index position) {
  std::vector<float> spoilt(vocab_size_);
  KIMI_RETURN_IF_ERROR(engine_->Download(spoilt.data(), spare_row_, BytesOf<float>(vocab_size_)));
  KIMI_RETURN_IF_ERROR(CheckFinite(spoilt, vocab_size_, position));
  return InternalError("the backend found no best token in the logits at position {}", position);
}

Status CheckFinite(std::span<const float> logits, Index vocab_size, Index first_position) {
  const auto bad = std::ranges::find_if(logits, [](float logit) { return !std::isfinite(logit); });
  if (bad == logits.end()) return {};
  const Index offset = bad - logits.begin();
  return NonFinite(
      "the logits at position {} are not finite (token {} has {}); the weights are probably "
      "damaged, so check the files or download them again",
      first_position + offset / vocab_size, offset % vocab_size, *bad);
}

}  // namespace kimi
