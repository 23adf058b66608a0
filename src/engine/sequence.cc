#include "engine/sequence.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <cmath>

#include "base/errors.h"

namespace kimi {

Sequence::Sequence(std::shared_ptr<Engine> engine)
    : engine_(std::move(engine)),
      vocab_size_(engine_->plan().spec.vocab_size),
      logits_(vocab_size_),
      spare_logits_(vocab_size_) {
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
  Status status = all_logits != nullptr
                      ? Evaluate(old_size, all_logits, reached)
                      : Evaluate(old_size + count - 1, spare_logits_.data(), reached);
  if (status.ok()) {
    if (all_logits != nullptr) {
      std::copy_n(all_logits + (count - 1) * vocab_size_, vocab_size_, spare_logits_.data());
    }
    logits_.swap(spare_logits_);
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

Result<std::span<const float>> Sequence::Logits() {
  if (tokens_.empty()) {
    return FailedPrecondition("the session is empty; append at least one token before sampling");
  }
  if (Index reached = evaluated_; reached < size()) {
    KIMI_RETURN_IF_ERROR(Evaluate(size() - 1, logits_.data(), reached));
    evaluated_ = reached;
  }
  return std::span<const float>(logits_);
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
        "or "
        "open the model with a longer context",
        size(), context, more_tokens);
  }
  return engine_->cache().Grow(pages_, size() + more_tokens);
}

// Evaluates the tokens from `reached` on, a step at a time, and advances it past each step that
// succeeds. `out` receives the logits of the positions from `first_output` on.
Status Sequence::Evaluate(Index first_output, float* out, Index& reached) {
  const Index end = std::ssize(tokens_);
  while (reached < end) {
    const Index count = std::min(engine_->plan().step_tokens, end - reached);
    const Index first = std::max(first_output, reached);
    const Index logit_rows = std::max<Index>(reached + count - first, 0);
    float* logits = out + (first - first_output) * vocab_size_;

    const StepSequence part{tokens().subspan(reached, count), reached, pages_, logit_rows};
    Status status = engine_->Step({&part, 1}, logits, cancelled_);
    if (status.code() == ErrorCode::kCancelled) cancelled_.store(false);
    if (!status.ok()) return status;
    KIMI_RETURN_IF_ERROR(CheckFinite(logits, first, logit_rows));
    reached += count;
  }
  return {};
}

Status Sequence::CheckFinite(const float* logits, Index first_position, Index rows) const {
  const float* end = logits + rows * vocab_size_;
  const float* bad = std::find_if(logits, end, [](float logit) { return !std::isfinite(logit); });
  if (bad == end) return {};
  return NonFinite(
      "the logits at position {} are not finite (token {} has {}); the weights are probably "
      "damaged, so check the files or download them again",
      first_position + (bad - logits) / vocab_size_, (bad - logits) % vocab_size_, *bad);
}

void Sequence::Truncate(Index tokens) noexcept {
  tokens_.resize(tokens);
  size_ = tokens;
  engine_->cache().Shrink(pages_, tokens);
}

}  // namespace kimi
