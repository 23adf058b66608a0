#include "engine/sequence.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <cstring>

#include "base/errors.h"

namespace kimi {

Sequence::Sequence(std::shared_ptr<Scheduler> scheduler) : scheduler_(std::move(scheduler)) {
  tokens_.reserve(plan().context);
  if (!scheduler_->engine().in_host_memory()) fetched_.reserve(plan().spec().vocab_size);
  scheduler_->Add(track_);
}

Sequence::~Sequence() {
  last_ = {};
  ForgetDrafts();
  scheduler_->Remove(track_);
}

Result<std::vector<TokenId>> Sequence::Expand(const Expansion& prompt, Index kept) {
  KIMI_RETURN_IF_ERROR(CheckFits(kept, prompt.size()));
  spare_grids_ = true;
  absl::Cleanup undo = [&] { grids_.KeepOnly(tokens_); };
  Result<std::vector<TokenId>> tokens = prompt.Run(scheduler_->engine(), grids_, [&] {
    return track_.cancelled.exchange(false) ? Cancelled("the evaluation was cancelled") : Status();
  });
  KIMI_RETURN_IF_ERROR(tokens.status());
  if (kept > 0 && !tokens->empty() && tokens->front() == tokens_[kept - 1] &&
      grids_.EndWithinGrid(std::span(tokens_).first(kept))) {
    return FailedPrecondition(
        "the session ends within the picture that is to follow; sync it to all its tokens, or "
        "rewind it to that picture's start");
  }
  std::move(undo).Cancel();
  return tokens;
}

Status Sequence::Append(std::span<const TokenId> tokens, float* all_logits) {
  if (tokens.empty()) return {};
  KIMI_RETURN_IF_ERROR(CheckTokens(tokens, size()));
  return Replace(size(), tokens, all_logits, /*syncs=*/false);
}

Status Sequence::Enqueue(std::span<const TokenId> tokens) {
  if (tokens.empty()) return {};
  KIMI_RETURN_IF_ERROR(CheckTokens(tokens, size()));
  Splice(size(), tokens);
  Publish();
  return {};
}

Status Sequence::Sync(std::span<const TokenId> tokens) {
  if (tokens.empty()) return Rewind(0);
  KIMI_RETURN_IF_ERROR(CheckTokens(tokens, 0));
  const Index kept = std::ranges::mismatch(tokens, tokens_).in1 - tokens.begin();
  return Replace(kept, tokens.subspan(kept), nullptr, /*syncs=*/true);
}

Status Sequence::Propose(std::span<const TokenId> tokens, Index landmark) {
  KIMI_RETURN_IF_ERROR(CheckTokens(tokens, 0));
  KIMI_RETURN_IF_ERROR(CheckFits(std::ssize(tokens), 1));
  const Index kept = std::ranges::mismatch(tokens, tokens_).in1 - tokens.begin();
  Splice(kept, tokens.subspan(kept));
  landmark_ = plan().checkpoint_tokens > 0 ? landmark : 0;
  Publish();
  return {};
}

Status Sequence::Rewind(std::size_t size) {
  if (size > tokens_.size()) {
    return InvalidArgument("cannot rewind to {} tokens: the session has only {}", size,
                           tokens_.size());
  }
  if (size < tokens_.size()) Truncate(static_cast<Index>(size));
  Publish();
  return {};
}

void Sequence::ForkFrom(const Sequence& other) {
  grids_ = other.grids_;
  spare_grids_ = true;
  tokens_.assign(other.tokens_.begin(), other.tokens_.end());
  last_ = other.last_;
  if (other.looks_ahead()) {
    ahead_ = other.ahead_;
    ahead_.drafts = RowAhead();  // The others stay the original's.
  }
  in_turn_ = other.in_turn_;
  scheduler_->Share(other.track_, track_);
  Publish();
}

Status Sequence::CheckRoom(Index more) const { return CheckFits(size(), more); }

void Sequence::Defer(TokenId token, const DraftWish& wish) {
  bool accepted = false;
  if (const Index row = RowAhead() + 1; looks_ahead() && row <= ahead_.drafts) {
    accepted = token == ahead_.tokens[row];
    scheduler_->NoteDraft(track_, ahead_.confidence[row], accepted);
  }
  if (!accepted) ahead_ = {};
  wish_ = wish;
  wish_.probabilities = drawn_from_.data();
  tokens_.push_back(token);
  ++edits_;
  Publish();
}

void Sequence::EndTurn() noexcept {
  ForgetDrafts();
  scheduler_->Cut(track_, size());
  Publish();
}

void Sequence::ReserveDrawnDrafts() {
  drawn_from_.resize(plan().spec().most_drafts * plan().spec().vocab_size);
}

DrawnDrafts Sequence::drawn_drafts() const {
  if (!looks_ahead() || !ahead_.drawn || RowAhead() > 0) return {};
  return {ahead_.drafted(), std::span(drawn_from_).first(ahead_.drafts * plan().spec().vocab_size)};
}

Status Sequence::EvaluatePending(bool generates) {
  if (tokens_.empty()) {
    return FailedPrecondition("the session is empty; append at least one token before sampling");
  }
  if (ready()) return {};
  BeginJob()->generates = generates;
  RunJob();
  return EndJob();
}

Job* Sequence::BeginJob() {
  PrepareJob(Job::Goal::kLogits, tokens_)->wish = wish_;
  last_ = {};  // The job has it, and lets go of it once a lookahead is settled.
  return &job_;
}

Status Sequence::EndJob() {
  Status status = TakeResult();
  Publish();
  return status;
}

Result<TokenId> Sequence::BestToken() {
  KIMI_RETURN_IF_ERROR(EvaluatePending());
  return looks_ahead() ? ahead_.best[RowAhead()] : last_->best;
}

Result<std::span<const float>> Sequence::Logits() {
  KIMI_RETURN_IF_ERROR(EvaluatePending());
  return looks_ahead() ? Fetch(ahead_.snapshot, RowAhead()) : Fetch(last_, 0);
}

Result<std::span<const float>> Sequence::Fetch(const SnapshotRef& snapshot, Index row) {
  Engine& engine = scheduler_->engine();
  const Index vocab_size = plan().spec().vocab_size;
  float* logits = snapshot->logits + row * vocab_size;
  if (engine.in_host_memory()) return std::span<const float>(logits, vocab_size);
  if (const std::pair source(snapshot->serial, row); fetched_from_ != source) {
    fetched_from_ = {};
    fetched_.resize(vocab_size);
    KIMI_RETURN_IF_ERROR(engine.DownloadLogits(fetched_.data(), logits));
    fetched_from_ = source;
  }
  return std::span<const float>(fetched_);
}

Result<std::shared_ptr<const float[]>> Sequence::ShareLogits() {
  KIMI_ASSIGN_OR_RETURN(const std::span<const float> logits, Logits());
  // Holding a snapshot would hold its recurrent state too, which is hundreds of times as large.
  if (!scheduler_->engine().in_host_memory() || plan().recurrent()) {
    const auto copy = std::make_shared<std::vector<float>>(logits.begin(), logits.end());
    return std::shared_ptr<const float[]>(copy, copy->data());
  }
  struct Hold {
    std::shared_ptr<Scheduler> scheduler;  // Has the snapshot's pool.
    SnapshotRef snapshot;
  };
  return std::shared_ptr<const float[]>(
      std::make_shared<Hold>(Hold{scheduler_, looks_ahead() ? ahead_.snapshot : last_}),
      logits.data());
}

Status Sequence::Save(std::span<const std::byte> attachment, ByteSink& sink) {
  Engine& engine = scheduler_->engine();
  if (tokens_.empty()) return WriteSession(engine, {}, {}, {}, attachment, sink);

  PrepareJob(Job::Goal::kRows, tokens_);
  RunJob();
  KIMI_RETURN_IF_ERROR(EndJob());
  // Had the rows to be computed again, so had the snapshot. The caller has seen the old one.
  const absl::Cleanup unpin = [&] { scheduler_->Unpin(track_, last_, tokens_); };
  return WriteSession(engine, tokens_, grids_, {&*last_, track_.path.pages}, attachment, sink);
}

Status Sequence::Restore(const SavedSession& saved) {
  if (saved.empty()) return Rewind(0);
  const absl::Cleanup tidy = [&] { grids_.KeepOnly(tokens_); };
  KIMI_ASSIGN_OR_RETURN(const std::vector<TokenId> tokens, saved.Tokens(grids_));
  KIMI_RETURN_IF_ERROR(CheckTokens(tokens, 0));

  PrepareJob(Job::Goal::kRoom, tokens);
  RunJob();
  Job room = std::exchange(job_, {});
  if (!room.status.ok()) return std::move(room.status);
  Status status = CatchAll([&] { return saved.Load({&*room.result, track_.path.pages}); });
  if (!status.ok()) {
    scheduler_->Unpin(track_);
    return status;
  }

  tokens_.assign(tokens.begin(), tokens.end());
  ++edits_;
  ForgetDrafts();
  last_ = std::move(room.result);
  scheduler_->Unpin(track_, last_, tokens_);
  Publish();
  return {};
}

void Sequence::Clear() noexcept {
  tokens_.clear();
  spare_grids_ = true;
  ++edits_;
  last_ = {};
  ForgetDrafts();
  scheduler_->Clear(track_);
  WithdrawCancel();
  Publish();
}

// Whether `tokens` may follow the first `kept`.
Status Sequence::CheckTokens(std::span<const TokenId> tokens, Index kept) const {
  const Index vocab_size = plan().spec().vocab_size;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i] < 0 ? grids_.Find(tokens[i]) == nullptr : tokens[i] >= vocab_size) {
      return InvalidArgument("token id {} at index {} is outside the vocabulary, 0 to {}",
                             tokens[i], i, vocab_size - 1);
    }
  }
  return CheckFits(kept, std::ssize(tokens));
}

// A context never exceeds the cache, so whatever fits the one can be given the other.
Status Sequence::CheckFits(Index kept, Index more) const {
  const Index context = plan().context;
  if (more <= context - kept) return {};
  const bool fills_cache = kept + more > plan().cache_pages * kPageTokens;
  return ContextFull(
      "the context is full: the session would have {} tokens{}, but can hold {}; use fewer, or "
      "give the model a longer context{}",
      kept + more, kept > 0 ? fmt::format(" ({} and {} more)", kept, more) : "", context,
      fills_cache ? " and a larger cache" : "");
}

// Puts `more` in place of all but the first `kept` tokens, and evaluates them.
Status Sequence::Replace(Index kept, std::span<const TokenId> more, float* all_logits, bool syncs) {
  KIMI_RETURN_IF_ERROR(Settle());
  const std::vector<TokenId> dropped(tokens_.begin() + kept, tokens_.end());
  SnapshotRef before = last_;
  const bool was_in_turn = in_turn_;

  Splice(kept, more);
  PrepareJob(Job::Goal::kLogits, tokens_);
  job_.ends_turn = in_turn_ || syncs;
  job_.counts_all = syncs;
  job_.all_logits = all_logits;
  job_.first_output = kept;
  RunJob();
  Status status = TakeResult();

  if (status.code() == ErrorCode::kCancelled && last_.tokens() > kept) {
    Truncate(last_.tokens());
  } else if (!status.ok()) {
    Truncate(kept);
    tokens_.insert(tokens_.end(), dropped.begin(), dropped.end());
    if (before.tokens() >= last_.tokens()) last_ = std::move(before);
    in_turn_ = was_in_turn;
  }
  Publish();
  return status;
}

// `more` may lie among the sequence's own tokens. Anything but adding one token begins a turn.
void Sequence::Splice(Index kept, std::span<const TokenId> more) noexcept {
  const Index old_size = std::ssize(tokens_);
  const Index size = kept + std::ssize(more);
  tokens_.resize(std::max(size, old_size));
  if (!more.empty()) std::memmove(tokens_.data() + kept, more.data(), more.size_bytes());
  tokens_.resize(size);
  ++edits_;
  ForgetDrafts();
  if (kept < old_size) spare_grids_ = true;
  if (kept < landmark_) landmark_ = 0;
  if (kept == old_size && kept > 0 && more.size() == 1) return;

  scheduler_->Cut(track_, kept);
  if (last_.tokens() > kept) last_ = {};
  in_turn_ = in_turn_ || !more.empty();
}

void Sequence::Truncate(Index tokens) noexcept { Splice(tokens, {}); }

Job* Sequence::PrepareJob(Job::Goal goal, std::span<const TokenId> tokens) {
  job_ = {.track = &track_,
          .goal = goal,
          .tokens = tokens,
          .grids = &grids_,
          .known = last_,
          .ends_turn = in_turn_,
          .landmark = landmark_};
  return &job_;
}

void Sequence::RunJob() {
  Job* job = &job_;
  scheduler_->Run({&job, 1}, Scheduler::Until::kDone);
}

// Turns the row of a lookahead at which the sequence stands into a snapshot like any other.
Status Sequence::Settle() {
  if (!looks_ahead()) return {};
  PrepareJob(Job::Goal::kLogits, tokens_);
  RunJob();
  return EndJob();
}

void Sequence::ForgetDrafts() noexcept {
  ahead_ = {};
  wish_ = {};
}

Status Sequence::TakeResult() {
  Job job = std::exchange(job_, {});
  for (SnapshotRef* snapshot : {&job.known, &job.result}) {
    if (snapshot->tokens() > last_.tokens()) last_ = std::move(*snapshot);
  }
  if (job.ahead) ahead_ = std::move(job.ahead);
  if (job.repeated > 0) {
    scheduler_->engine().log().Write(
        LogLevel::kWarning,
        "The cache ran short, so {} tokens of a session were evaluated again. A larger cache or "
        "fewer sessions would avoid that.",
        job.repeated);
  }
  return std::move(job.status);
}

void Sequence::Publish() noexcept {
  const bool ready = ahead_ || (last_ && last_.tokens() == std::ssize(tokens_));
  if (ready || tokens_.empty()) {
    in_turn_ = false;
    landmark_ = 0;
  }
  if (std::exchange(spare_grids_, false)) grids_.KeepOnly(tokens_);
  size_ = std::ssize(tokens_);
  ready_ = ready;
}

}  // namespace kimi
