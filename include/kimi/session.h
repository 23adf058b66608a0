#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "kimi/common.h"
#include "kimi/media.h"
#include "kimi/model.h"
#include "kimi/result.h"

namespace kimi {

class Sampler;

/// A session's work since it was created or forked.
struct SessionCounters {
  /// Tokens that went through the model, including any that had to do so again.
  std::uint64_t tokens_evaluated = 0;
  /// Tokens given to Append(), Enqueue() or Sync() that did not have to.
  std::uint64_t tokens_reused = 0;

  /// The passes over the weights that verified drafts, how many drafts those were, and how many of
  /// them became part of the output. So such a pass yields 1 + accepted / passes tokens.
  std::uint64_t draft_passes = 0;
  std::uint64_t tokens_drafted = 0;
  std::uint64_t tokens_accepted = 0;
};

/// One token sequence and its attention state. Keeps its Model alive.
///
/// All sessions of a model share its steps and its cache. Calls from different threads are batched,
/// and Model::Step() batches for one thread. What any session has evaluated is not evaluated again
/// while the cache has it. If the cache runs short, calls wait, and idle sessions lose pages that
/// are computed again when needed; no session loses its tokens or logits.
///
/// One session takes one call at a time, except for cancelling, size(), ready() and counters(); a
/// second call fails with kBusy. A call that fails changes nothing, except as described for
/// Cancel().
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

  /// Appends a picture or a video, within the markers that a chat would give it.
  Status Append(const Media& media);

  /// Appends `tokens` with `media` in place of their placeholders (ModelInfo::media_token), of
  /// which each picture and each chunk of a video has one. Enqueue() and Sync() do likewise.
  Status Append(std::span<const TokenId> tokens, std::span<const Media> media);

  /// Adds `tokens` and returns at once. They are pending until Model::Step(), or a call that needs
  /// logits, evaluates them.
  Status Enqueue(std::span<const TokenId> tokens);
  Status Enqueue(std::initializer_list<TokenId> tokens) { return Enqueue(std::span(tokens)); }
  Status Enqueue(std::span<const TokenId> tokens, std::span<const Media> media);

  /// Makes the session hold exactly `tokens`, and evaluates only what is not known already.
  Status Sync(std::span<const TokenId> tokens);
  Status Sync(std::initializer_list<TokenId> tokens) { return Sync(std::span(tokens)); }
  Status Sync(std::span<const TokenId> tokens, std::span<const Media> media);

  /// Keeps the first `size` tokens, and returns at once. A model with recurrent state replays from
  /// the nearest checkpoint when the session is next evaluated.
  Status Rewind(std::size_t size);

  /// A new session with the same tokens. The two share their state, and copy at most a page each.
  Result<Session> Fork();

  /// The scores of each possible next token, all finite. Valid until the session next changes.
  /// They are copied from a GPU only when asked for. Fails with kFailedPrecondition if the session
  /// is empty.
  Result<std::span<const float>> Logits();

  /// The same `vocab_size` values, which outlast any change to the session and keep the model
  /// alive. They are copied only from a GPU, or from beside a recurrent state.
  Result<std::shared_ptr<const float[]>> ShareLogits();

  /// The tokens so far, pending ones included. Valid until the session next changes. Those of a
  /// picture or a chunk all have one negative id, which this session also takes for as long as it
  /// holds any of them.
  Result<std::span<const TokenId>> Tokens() const;

  std::size_t size() const noexcept;

  /// Whether there are logits without evaluating anything: it has tokens, and none is pending.
  bool ready() const noexcept;

  SessionCounters counters() const noexcept;

  /// Writes the session's tokens, state and logits, and `sampler` if there is one. Pending tokens
  /// are evaluated first. However the call or the process ends, `path` is the old file or the new.
  Status Save(const std::filesystem::path& path, const Sampler* sampler = nullptr);
  Result<std::vector<std::byte>> SaveToMemory(const Sampler* sampler = nullptr);

  /// Becomes the session that was saved, bit for bit, on any device. `sampler`, if given, becomes
  /// the one saved with it, options and all.
  ///
  /// Fails with kDataLoss if the data is damaged, and with kFailedPrecondition if it is from
  /// another model, cache type, precision, `dense_bits` or YaRN setting. Other sessions may reuse
  /// what is restored, so restore only data that you trust.
  Status Restore(const std::filesystem::path& path, Sampler* sampler = nullptr);
  Status RestoreFromMemory(std::span<const std::byte> saved, Sampler* sampler = nullptr);

  /// Empties the session, lets go of its cache and recurrent state, and withdraws a Cancel() that
  /// no evaluation has met.
  Status Clear();

  /// Makes the evaluation in progress, or else the next one, fail with kCancelled. A cancelled
  /// Append() or Sync() keeps the new tokens of its finished steps: see size(), and append the rest
  /// or sync again to resume. Callable from any thread and from a signal handler.
  ///
  /// It takes effect within one layer. But a step is finished first if other sessions need it, or
  /// on a GPU if it has up to 64 tokens.
  void Cancel() noexcept;

  /// Forgets a Cancel() that no evaluation has met, such as one that came as its call was ending.
  /// Callable as Cancel() is.
  void WithdrawCancel() noexcept;

  Session(Session&&) noexcept = default;
  Session& operator=(Session&&) noexcept = default;

 private:
  friend struct Internal;
  struct Impl;
  explicit Session(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
  std::shared_ptr<Impl> impl_;
};

}  // namespace kimi
