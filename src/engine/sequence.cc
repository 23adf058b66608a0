#include "engine/sequence.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>

#include "base/errors.h"

namespace kimi {

Sequence::Sequence(std::shared_ptr<Engine> engine, LastLogits logits)
    : engine_(std::move(engine)),
      vocab_size_(engine_->plan().spec.vocab_size),
      logits_(std::move(logits)) {
  tokens_.reserve(engine_->plan().context);
  pages_.reserve(CeilDiv(engine_->plan().context, kPageTokens));
}

Status Sequence::Append(std::span<const TokenId> tokens, float* all_logits) {
  if (tokens.empty()) return {};
  const Index count = std::ssize(tokens);
  for (Index i = 0; i < count; ++i) {
    if (tokens[i] < 0 || tokens[i] >= vocab_size_) {
      return InvalidArgument("token id {} at index {} is outside the vocabulary, 0 to {}",
                             tokens[i], i, vocab_size_ - 1);
    }
  }
  KIMI_RETURN_IF_ERROR(Reserve(count));

  const Index old_size = size();
  Index kept = old_size;
  const absl::Cleanup settle = [&] { Truncate(kept); };
  tokens_.resize(old_size + count);
  std::ranges::copy(tokens, tokens_.begin() + old_size);

  Index reached = evaluated_;
  Status status = Evaluate(old_size, all_logits, reached);
  if (status.ok()) {
    if (all_logits != nullptr) {
      logits_.Assign(std::span(all_logits + (count - 1) * vocab_size_, vocab_size_));
    }
    kept = evaluated_ = reached;
  } else if (status.code() == ErrorCode::kCancelled && reached > old_size) {
    kept = reached;
    evaluated_ = reached - 1;  // Its logits were not kept, so the last token is pending again.
  }
  return status;
}

void Sequence::Defer(TokenId token) {
  tokens_.push_back(token);
  size_ = std::ssize(tokens_);
}

Status Sequence::EvaluatePending() {
  if (tokens_.empty()) {
    return FailedPrecondition("the session is empty; append at least one token before sampling");
  }
  if (Index reached = evaluated_; reached < size()) {
    KIMI_RETURN_IF_ERROR(Evaluate(size(), nullptr, reached));
    evaluated_ = reached;
  }
  return {};
}

Result<TokenId> Sequence::BestToken() {
  KIMI_RETURN_IF_ERROR(EvaluatePending());
  return logits_.best();
}

Result<std::span<const float>> Sequence::Logits() {
  KIMI_RETURN_IF_ERROR(EvaluatePending());
  return logits_.Values();
}

void Sequence::Clear() noexcept {
  Truncate(0);
  evaluated_ = 0;
  cancelled_.store(false);
}

Status Sequence::Reserve(Index more_tokens) {
  const Index context = engine_->plan().context;
  if (more_tokens > context - size()) {
    return ContextFull(
        "the context is full: the session has {} of {} tokens, so {} more do not fit; use fewer, "
        "or open the model with a longer context",
        size(), context, more_tokens);
  }
  return engine_->cache().Grow(pages_, size() + more_tokens);
}

// Evaluates the tokens from `reached` on, a step at a time, and advances it past each step that
// succeeds. `all_logits` receives the logits of the positions from `first_output` on; if it is
// null, `logits_` takes those of the last.
Status Sequence::Evaluate(Index first_output, float* all_logits, Index& reached) {
  while (reached < std::ssize(tokens_)) {
    const Index count = std::min(engine_->plan().step_tokens, std::ssize(tokens_) - reached);
    Status status = EvaluateStep(reached, count, first_output, all_logits);
    if (status.code() == ErrorCode::kCancelled) cancelled_.store(false);
    if (!status.ok()) return status;
    reached += count;
  }
  return {};
}

Status Sequence::EvaluateStep(Index first, Index count, Index first_output, float* all_logits) {
  const Index end = first + count;
  StepSequence part{tokens().subspan(first, count), first, pages_, /*logit_rows=*/0};
  if (all_logits == nullptr) {
    if (end < std::ssize(tokens_)) return engine_->Step({&part, 1}, nullptr, cancelled_);
    part.logit_rows = 1;
    return logits_.Evaluate(part, cancelled_);
  }

  const Index first_row = std::max(first_output, first);
  part.logit_rows = std::max<Index>(end - first_row, 0);
  const std::span rows(all_logits + (first_row - first_output) * vocab_size_,
                       part.logit_rows * vocab_size_);
  KIMI_RETURN_IF_ERROR(engine_->Step({&part, 1}, rows.data(), cancelled_));
  return CheckFinite(rows, vocab_size_, first_row);
}

void Sequence::Truncate(Index tokens) noexcept {
  tokens_.resize(tokens);
  size_ = tokens;
  engine_->cache().Shrink(pages_, tokens);
}

}  // namespace kimi
