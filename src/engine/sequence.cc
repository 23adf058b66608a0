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

  Progress reached{evaluated_.tokens};
  Status status = Evaluate(old_size, all_logits, reached);
  const bool stopped_midway = status.code() == ErrorCode::kCancelled && reached.tokens > old_size;
  if (!status.ok() && !stopped_midway) return status;

  kept = reached.tokens;
  if (all_logits != nullptr) {
    logits_.Assign(std::span(all_logits + (kept - old_size - 1) * vocab_size_, vocab_size_));
  } else if (stopped_midway) {
    ++kept;  // No logits follow the finished steps, so the next token stays, and is pending.
  }
  evaluated_ = std::move(reached);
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
  if (Progress reached{evaluated_.tokens}; reached.tokens < size()) {
    KIMI_RETURN_IF_ERROR(Evaluate(size(), nullptr, reached));
    evaluated_ = std::move(reached);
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
  evaluated_ = {};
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
Status Sequence::Evaluate(Index first_output, float* all_logits, Progress& reached) {
  while (reached.tokens < std::ssize(tokens_)) {
    const Index first = reached.tokens;
    const Index count = std::min(engine_->plan().step_tokens, std::ssize(tokens_) - first);
    KIMI_ASSIGN_OR_RETURN(StatePool::Slot next, engine_->states().Take());
    Status status =
        EvaluateStep({.tokens = tokens().subspan(first, count),
                      .first_position = first,
                      .pages = pages_,
                      .state_before = (reached.state ? reached : evaluated_).state.get(),
                      .state_after = next.get()},
                     first_output, all_logits);
    if (status.code() == ErrorCode::kCancelled) cancelled_.store(false);
    if (!status.ok()) return status;
    reached = {first + count, std::move(next)};
  }
  return {};
}

Status Sequence::EvaluateStep(StepSequence step, Index first_output, float* all_logits) {
  const Index end = step.first_position + std::ssize(step.tokens);
  if (all_logits == nullptr) {
    if (end < std::ssize(tokens_)) return engine_->Step({&step, 1}, nullptr, cancelled_);
    step.logit_rows = 1;
    return logits_.Evaluate(step, cancelled_);
  }

  const Index first_row = std::max(first_output, step.first_position);
  step.logit_rows = std::max<Index>(end - first_row, 0);
  const std::span rows(all_logits + (first_row - first_output) * vocab_size_,
                       step.logit_rows * vocab_size_);
  KIMI_RETURN_IF_ERROR(engine_->Step({&step, 1}, rows.data(), cancelled_));
  return CheckFinite(rows, vocab_size_, first_row);
}

void Sequence::Truncate(Index tokens) noexcept {
  tokens_.resize(tokens);
  size_ = tokens;
  engine_->cache().Shrink(pages_, tokens);
}

}  // namespace kimi
