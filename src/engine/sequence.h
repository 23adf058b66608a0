#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "engine/media/expansion.h"
#include "engine/saved_session.h"
#include "engine/scheduler.h"
#include "sampling/verification.h"

namespace kimi {

// A session, with the guarantees of kimi::Session. One call at a time, except as stated there.
//
// What a caller can see of it is its tokens and one snapshot. Its pages are only a cache of those,
// which the scheduler may take away; so undoing a call is putting these two back.
//
// The last tokens may be pending: part of the sequence, but not evaluated until logits are wanted.
// So a generated token reaches the caller a step sooner, and the last one of a reply is evaluated
// together with the next prompt.
//
// A generated token may be evaluated together with drafts. For as long as the next ones are those
// drafts, their logits come from that Lookahead.
class Sequence {
 public:
  explicit Sequence(std::shared_ptr<Scheduler> scheduler);
  Sequence(const Sequence&) = delete;
  Sequence& operator=(const Sequence&) = delete;
  ~Sequence();

  // Prepares a prompt's pictures, unless it would not fit after the first `kept` tokens. The result
  // is for one of the next four calls.
  Result<std::vector<TokenId>> Expand(const Expansion& prompt, Index kept);

  // `all_logits` is null, or receives a row for each token.
  Status Append(std::span<const TokenId> tokens, float* all_logits);
  Status Enqueue(std::span<const TokenId> tokens);
  Status Sync(std::span<const TokenId> tokens);
  // Sync() with the tokens left pending. There must be room for one more. `landmark` is as in Job.
  Status Propose(std::span<const TokenId> tokens, Index landmark);
  Status Rewind(std::size_t size);

  // Makes this empty sequence the same as another of its scheduler.
  void ForkFrom(const Sequence& other);

  // Fails unless this many more tokens fit. If one does, Defer() can add it as pending.
  Status CheckRoom(Index more) const;
  // A wish for drawn drafts must follow ReserveDrawnDrafts(), which supplies their memory.
  void Defer(TokenId token, const DraftWish& wish = {});
  // Takes a checkpoint of as much as is evaluated, which leaves out any lookahead.
  void EndTurn() noexcept;

  bool looks_ahead() const { return ahead_ && last_.tokens() < std::ssize(tokens_); }
  void ReserveDrawnDrafts();
  // Those that follow the last token and are still to be judged, which may be done only once.
  DrawnDrafts drawn_drafts() const;
  void SpendDrawnDrafts() { ahead_.drawn = false; }
  // The logits after so many of them.
  Result<std::span<const float>> LogitsAhead(Index drafts) {
    return Fetch(ahead_.snapshot, drafts);
  }

  // Makes sure that there are logits for the last token. `generates` is as in Job.
  Status EvaluatePending(bool generates = false);

  // The same in parts, between which the scheduler runs the job. There must be pending tokens.
  Job* BeginJob();
  Status EndJob();

  // Each evaluates first. BestToken() leaves the logits on the backend.
  Result<TokenId> BestToken();
  Result<std::span<const float>> Logits();
  Result<std::shared_ptr<const float[]>> ShareLogits();

  Status Save(std::span<const std::byte> attachment, ByteSink& sink);
  Status Restore(const SavedSession& saved);

  void Clear() noexcept;
  void Cancel() noexcept { track_.cancelled.store(true); }
  void WithdrawCancel() noexcept { track_.cancelled.store(false); }

  std::span<const TokenId> tokens() const { return tokens_; }
  Index size() const noexcept { return size_.load(std::memory_order_relaxed); }
  bool ready() const noexcept { return ready_.load(std::memory_order_relaxed); }
  std::uint64_t edits() const { return edits_; }  // It differs once the tokens may.
  bool full() const { return size() == plan().context; }
  SessionCounters counters() const noexcept { return scheduler_->counters(track_); }

  Scheduler& scheduler() const { return *scheduler_; }
  const Plan& plan() const { return scheduler_->engine().plan(); }

 private:
  Status CheckTokens(std::span<const TokenId> tokens, Index kept) const;
  Status CheckFits(Index kept, Index more) const;
  Status Replace(Index kept, std::span<const TokenId> more, float* all_logits, bool syncs);
  void Splice(Index kept, std::span<const TokenId> more) noexcept;
  void Truncate(Index tokens) noexcept;
  Job* PrepareJob(Job::Goal goal, std::span<const TokenId> tokens);
  void RunJob();
  Status Settle();
  void ForgetDrafts() noexcept;
  Index RowAhead() const { return std::ssize(tokens_) - 1 - ahead_.anchor; }
  Result<std::span<const float>> Fetch(const SnapshotRef& snapshot, Index row);
  Status TakeResult();
  void Publish() noexcept;

  std::shared_ptr<Scheduler> scheduler_;
  std::vector<TokenId> tokens_;  // With the capacity for a whole context.
  GridSet grids_;                // Those that they name,
  bool spare_grids_ = false;     // and perhaps others.
  SnapshotRef last_;             // Follows some of the tokens; all, if none is pending.
  bool in_turn_ = false;         // Whether what is pending is a prompt, and not just decoding.
  Lookahead ahead_;              // If set, the tokens after its anchor are all its drafts.
  DraftWish wish_;               // Of the last token.
  std::vector<float> drawn_from_;
  Index landmark_ = 0;
  std::uint64_t edits_ = 0;
  Track track_;
  Job job_;

  std::vector<float> fetched_;                    // Logits from a GPU,
  std::pair<std::uint64_t, Index> fetched_from_;  // and their snapshot's serial and row.

  // As they were after the last call, for other threads.
  std::atomic<Index> size_ = 0;
  std::atomic<bool> ready_ = false;
};

}  // namespace kimi
