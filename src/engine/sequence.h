#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "engine/engine.h"
#include "engine/last_logits.h"

namespace kimi {

// A session's tokens, cache pages, recurrent state and logits, with the guarantees of
// kimi::Session. One call at a time, except Cancel() and size().
//
// The last token may be pending: part of the sequence, but not evaluated until logits are wanted or
// more tokens follow. So a generated token reaches the caller a step sooner, and the last one of a
// reply is evaluated together with the next prompt.
//
// Recurrent state cannot be wound back. So each step leaves it in a new slot, and the sequence lets
// go of the old one only when the call has settled what to keep.
class Sequence {
 public:
  Sequence(std::shared_ptr<Engine> engine, LastLogits logits);
  Sequence(const Sequence&) = delete;
  Sequence& operator=(const Sequence&) = delete;
  ~Sequence() { Clear(); }

  // `all_logits` is null, or receives a row for each token.
  Status Append(std::span<const TokenId> tokens, float* all_logits);

  // Makes sure that one more token fits, after which Defer() cannot fail.
  Status ReserveNext() { return Reserve(1); }
  // Adds a pending token. There is none yet, as EvaluatePending() has just succeeded.
  void Defer(TokenId token);

  // Makes sure that there are logits for the last token.
  Status EvaluatePending();

  // Each does that first. BestToken() leaves the logits on the backend.
  Result<TokenId> BestToken();
  Result<std::span<const float>> Logits();

  void Clear() noexcept;
  void Cancel() noexcept { cancelled_.store(true); }

  std::span<const TokenId> tokens() const { return tokens_; }
  Index size() const noexcept { return size_.load(std::memory_order_relaxed); }
  Index vocab_size() const { return vocab_size_; }
  bool full() const { return size() == engine_->plan().context; }

 private:
  // How far evaluation has come in every layer.
  struct Progress {
    Index tokens = 0;
    StatePool::Slot state;  // Null until a step has finished.
  };

  Status Reserve(Index more_tokens);
  Status Evaluate(Index first_output, float* all_logits, Progress& reached);
  Status EvaluateStep(StepSequence step, Index first_output, float* all_logits);
  void Truncate(Index tokens) noexcept;

  std::shared_ptr<Engine> engine_;
  Index vocab_size_;
  std::vector<TokenId> tokens_;
  PageTable pages_;
  Progress evaluated_;  // If this is every token, `logits_` follows the last.
  LastLogits logits_;
  std::atomic<Index> size_ = 0;  // Of `tokens_` between calls, for other threads.
  std::atomic<bool> cancelled_ = false;
};

}  // namespace kimi
