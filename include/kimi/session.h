#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <span>
#include <string_view>

#include "kimi/common.h"
#include "kimi/model.h"
#include "kimi/result.h"

namespace kimi {

/// One token sequence and its attention state. Keeps its Model alive.
///
/// Different sessions may be used from different threads; they take turns on the model, a step
/// each. One session takes one call at a time, except Cancel() and size(); a second call fails with
/// kBusy. A call that fails changes nothing, except as described for Cancel().
class KIMI_API Session {
 public:
  static Result<Session> Create(const Model& model);

  /// Evaluates `tokens`, of any number. Fails with kContextFull if they do not fit.
  Status Append(std::span<const TokenId> tokens);
  Status Append(std::initializer_list<TokenId> tokens) { return Append(std::span(tokens)); }

  /// The same, and writes each token's logits to `logits`, which must hold `tokens.size()` rows of
  /// `vocab_size` values. After a failure, only the rows of tokens that were kept are meaningful.
  Status Append(std::span<const TokenId> tokens, std::span<float> logits);

  /// Encodes `text` with the model's tokenizer and appends it.
  Status Append(std::string_view text, const EncodeOptions& options = {});

  /// The scores of each possible next token, all finite. Valid until the session next changes.
  /// They are copied from a GPU only when asked for. Fails with kFailedPrecondition if the session
  /// is empty.
  Result<std::span<const float>> Logits();

  /// The tokens so far. Valid until the session next changes.
  Result<std::span<const TokenId>> Tokens() const;

  std::size_t size() const noexcept;

  /// Empties the session, returns its cache and recurrent state to the model, and withdraws a
  /// Cancel() that no evaluation has met.
  Status Clear();

  /// Makes the evaluation in progress, or else the next one, fail with kCancelled within one layer
  /// of its own work. A cancelled Append() keeps its first tokens, so that no finished step is
  /// lost: see size(), and append the rest to resume. Callable from any thread and from a signal
  /// handler. A GPU runs a step of up to 64 tokens in one piece, and finishes it first.
  void Cancel() noexcept;

  Session(Session&&) noexcept = default;
  Session& operator=(Session&&) noexcept = default;

 private:
  friend struct Internal;
  struct Impl;
  explicit Session(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
  std::shared_ptr<Impl> impl_;
};

}  // namespace kimi
