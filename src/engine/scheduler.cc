#include "engine/scheduler.h"

#include <algorithm>
#include <bit>

#include "base/errors.h"

namespace kimi {
namespace {

// Threads that decode come back soon after a step. Were the next to start without them, they would
// fall into two groups that take turns. So it waits for them, for a part of the last step's time.
constexpr int kPatienceDivisor = 8;
constexpr int kPatienceDivisorAfterDrafts = 2;  // Each has several tokens to sample.
constexpr auto kLongestPatience = std::chrono::milliseconds(20);

// Cancel() cannot wake a thread, so one that has nothing to run looks this often.
constexpr auto kCancelPoll = std::chrono::milliseconds(20);

// Two prompts that do not fit together and are stepped in turn would undo each other's steps for
// ever. One that has lost its pages this often keeps them until it ends.
constexpr int kMostSetbacks = 2;

// How long a caller may take between two tokens of a generation before its session counts as idle.
constexpr auto kBetweenTokens = std::chrono::milliseconds(250);

// Towers get as much time between two steps as a step takes, within these bounds. Then jobs are
// admitted and cancelled.
constexpr Seconds kShortestEncoding{0.05};
constexpr Seconds kLongestEncoding{2};

Index CommonPrefix(std::span<const TokenId> a, std::span<const TokenId> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

}  // namespace

Scheduler::Scheduler(std::shared_ptr<Engine> engine)
    : engine_(std::move(engine)),
      plan_(engine_->plan()),
      pool_(*engine_),
      policy_(plan_.running_sessions),
      encoder_(*engine_),
      batch_(*engine_, encoder_) {}

void Scheduler::Add(Track& track) {
  const Lock lock(mutex_);
  queue_.reserve(std::bit_ceil(static_cast<std::size_t>(tracks_ + 1)));
  pool_.Add(track);
  ++tracks_;
}

void Scheduler::Remove(Track& track) noexcept {
  const Lock lock(mutex_);
  pool_.Remove(track);
  --tracks_;
}

void Scheduler::Run(std::span<Job* const> jobs, Until until) noexcept {
  if (jobs.empty()) return;
  Call call{until, std::ssize(jobs)};
  Lock lock(mutex_);
  for (Job* job : jobs) {
    Track& track = *job->track;
    track.last_used = ++clock_;
    track.caller = std::this_thread::get_id();
    if (track.ticket == 0) track.ticket = clock_;
    if (job->decodes() || (track.ahead && job->goal == Job::Goal::kLogits))
      track.standing = Standing::kDecoding;
    const auto ticket = [](const Entry& entry) { return entry.job->track->ticket; };
    queue_.insert(std::ranges::upper_bound(queue_, track.ticket, {}, ticket), {job, &call});
  }
  ++calls_;
  arrived_.notify_one();

  while (true) {
    round_ended_.wait(lock, [&] { return call.jobs == 0 || !driven_; });
    if (call.jobs == 0) return;
    driven_ = true;
    Drive(lock, call);
    TidyMedia();
    driven_ = false;
    round_ended_.notify_all();
  }
}

void Scheduler::Unpin(Track& track, const SnapshotRef& filled,
                      std::span<const TokenId> tokens) noexcept {
  const Lock lock(mutex_);
  if (filled) {
    pool_.tree().Commit(track.path, tokens);
    pool_.tree().Keep(track.path, filled);
    track.reached = filled;
    track.counted = filled.tokens();
  }
  pool_.tree().EndWrite(track.path);
  track.standing = Standing::kIdle;
  arrived_.notify_one();
}

void Scheduler::Cut(Track& track, Index tokens) noexcept {
  const Lock lock(mutex_);
  pool_.Cut(track, tokens);
}

void Scheduler::Clear(Track& track) noexcept {
  const Lock lock(mutex_);
  pool_.Clear(track);
}

void Scheduler::Share(const Track& from, Track& to) noexcept {
  const Lock lock(mutex_);
  pool_.Share(from, to);
}

void Scheduler::ClearCache() noexcept {
  const Lock lock(mutex_);
  pool_.ClearCache();
  if (driven_) {
    forgets_media_ = true;
  } else {
    encoder_.Clear();
  }
}

void Scheduler::NoteDraft(Track& track, float confidence, bool accepted) noexcept {
  const Lock lock(mutex_);
  track.calibration.Note(confidence, accepted);
  if (!accepted) return;
  policy_.Accept();
  ++track.counters.tokens_accepted;
  ++counters_.tokens_accepted;
  ++track.counters.tokens_evaluated;
  ++counters_.tokens_evaluated;
}

ModelCounters Scheduler::counters() noexcept {
  const Lock lock(mutex_);
  const PrefixTree& tree = pool_.tree();
  ModelCounters now = counters_;
  now.preemptions = pool_.preemptions();
  now.pages_in_use = tree.pages_held();
  now.pages_cached = tree.pages_cached();
  now.pages_free = tree.pages() - tree.pages_held() - tree.pages_cached();
  now.checkpoints = tree.checkpoints();
  now.sessions_running = running_;
  now.sessions_waiting = std::ssize(queue_) - running_;
  const ExpertTraffic& experts = engine_->traffic();
  now.experts_on_gpu = experts.on_gpu;
  now.experts_streamed = experts.streamed;
  now.experts_on_cpu = experts.on_cpu;
  now.experts_read = experts.read;
  now.expert_bytes_read = experts.bytes_read;
  return now;
}

SessionCounters Scheduler::counters(const Track& track) noexcept {
  const Lock lock(mutex_);
  return track.counters;
}

// One round.
void Scheduler::Drive(Lock& lock, const Call& own) {
  arrived_.wait_until(lock, expected_by_, [&] { return calls_ >= expected_calls_; });
  const Index calls = calls_;
  EndCancelled();
  Admit();
  if (own.jobs == 0) return;  // It had no need of a step.

  if (ClaimMedia() > 0) {
    round_ended_.notify_all();
    EncodeMedia(lock);
  }
  FillBatch();
  if (calls_ < calls) round_ended_.notify_all();
  if (!batch_.parts().empty()) {
    RunBatch(lock);
  } else if (running_ == 0 && !own.progressed) {
    arrived_.wait_for(lock, kCancelPoll);  // The pages are pinned, by a save or a restore.
  }

  Withdraw();
  EndCancelled();
}

void Scheduler::Withdraw() {
  for (Entry& entry : queue_) {
    if (entry.running && entry.job->track->setbacks >= kMostSetbacks) continue;
    if (entry.call->until == Until::kProgress && entry.call->progressed) Leave(entry);
  }
  Compact();
}

void Scheduler::Admit() {
  for (Entry& entry : queue_) entry.awaited = 0;
  bool pages_are_owed = false;
  for (Entry& entry : queue_) {
    // A job that is answered from the cache needs no place in the step. But that would count as
    // its call's progress, and cost the call's other jobs theirs.
    const bool full = running_ == plan_.running_sessions;
    if (entry.running || (full && entry.call->until == Until::kProgress)) continue;
    entry.tried = true;
    Status status = CatchAll([&] {
      KIMI_ASSIGN_OR_RETURN(const bool served, TryToAdmit(entry, pages_are_owed));
      pages_are_owed = pages_are_owed || !served;
      return Status();
    });
    if (!status.ok()) End(entry, std::move(status));
  }
  Compact();
}

// Gives false if the job must wait for pages. While an earlier one does, only jobs that decode
// overtake it, since they have let go again by the next round.
Result<bool> Scheduler::TryToAdmit(Entry& entry, bool pages_are_owed) {
  Job& job = *entry.job;
  Track& track = *job.track;
  if (track.ahead && job.goal != Job::Goal::kRoom) KIMI_RETURN_IF_ERROR(Settle(job));
  if (pages_are_owed && !job.decodes() && !job.complete()) return false;
  if (job.goal == Job::Goal::kRoom) return MakeRoom(entry);

  const bool answered = job.goal == Job::Goal::kLogits && job.complete();
  const Index cached = answered ? 0 : pool_.Resume(job);
  const Index left = answered ? 0 : job.size() - track.path.rows;
  if (left == 0) {
    CountReuse(job, job.size());
    End(entry, {});
    return true;
  }
  if (running_ == plan_.running_sessions) return true;
  track.following = Follows(job);
  if (track.following) return true;
  const Index end = job.wish.most > 0 ? Drafter::Reach(plan_, job.size()) : job.size();
  KIMI_ASSIGN_OR_RETURN(const bool reserved, pool_.Reserve(track, end));
  if (!reserved) return false;

  CountReuse(job, track.path.rows);
  if (plan_.checkpoint_tokens > 0 && cached - track.path.rows >= kPageTokens) track.branch = cached;
  entry.running = true;
  track.standing = Standing::kPinned;
  ++running_;
  return true;
}

Status Scheduler::Settle(Job& job) {
  const Clock::time_point start = Clock::now();
  Status status = pool_.Settle(job);
  settling_ += Clock::now() - start;
  if (!job.decodes()) job.track->standing = Standing::kIdle;
  return status;
}

// Whether a running job is about to evaluate enough of this one's tokens to be worth the wait. Once
// that has begun, any are enough.
bool Scheduler::Follows(const Job& job) {
  const Path& path = job.track->path;
  const Index least = path.rows + (job.track->following ? 1 : kPageTokens);
  if (job.size() < least || job.all_logits != nullptr ||
      (plan_.recurrent() && plan_.checkpoints == 0)) {
    return false;
  }
  for (Entry& leader : queue_) {
    if (!leader.running || leader.job->track->path.family != path.family) continue;
    const Index shared = CommonPrefix(job.tokens, leader.job->tokens);
    if (shared < least || shared <= leader.job->track->path.rows) continue;
    if (plan_.recurrent() && (leader.awaited == 0 || shared < leader.awaited)) {
      leader.awaited = shared;
    }
    return true;
  }
  return false;
}

Result<bool> Scheduler::MakeRoom(Entry& entry) {
  Job& job = *entry.job;
  KIMI_ASSIGN_OR_RETURN(SnapshotRef empty, pool_.TakeSnapshot());
  pool_.Cut(*job.track, 0);
  KIMI_ASSIGN_OR_RETURN(const bool reserved, pool_.Reserve(*job.track, job.size()));
  if (!reserved) return false;
  End(entry, {});
  job.result = std::move(empty);
  return true;
}

void Scheduler::CountReuse(const Job& job, Index tokens) {
  Track& track = *job.track;
  const Index reused = std::max<Index>(tokens - (job.counts_all ? 0 : track.counted), 0);
  track.counters.tokens_reused += reused;
  counters_.tokens_reused += reused;
  track.counted = std::max(track.counted, tokens);
}

// Gives the number of jobs that lack a picture.
Index Scheduler::ClaimMedia() {
  encoder_.BeginRound();
  Index lacking = 0;
  for (Entry& entry : queue_) {
    if (!entry.running) continue;
    Status status =
        CatchAll([&] { return entry.lacks_media = !encoder_.Claim(*entry.job), Status(); });
    if (!status.ok()) {
      End(entry, std::move(status));
    } else if (entry.lacks_media) {
      ++lacking;
    }
  }
  Compact();
  return lacking;
}

void Scheduler::EncodeMedia(Lock& lock) {
  const auto lacking = [](const Entry& entry) { return entry.running && entry.lacks_media; };
  const bool others_wait = std::ranges::count_if(queue_, lacking) < running_;
  Status status = CatchAll([&] {
    for (const Entry& entry : queue_) {
      if (lacking(entry)) encoder_.LookAhead(*entry.job);
    }
    return Status();
  });
  lock.unlock();
  if (status.ok()) {
    status = encoder_.Work(others_wait ? std::clamp(last_step_, kShortestEncoding, kLongestEncoding)
                                       : kShortestEncoding);
  }
  lock.lock();
  counters_.media_encoded = encoder_.encoded();
  for (Entry& entry : queue_) {
    if (!status.ok() && lacking(entry) && encoder_.Lost(*entry.job))
      End(entry, CatchAll([&] { return status; }));
  }
  ClaimMedia();
}

// After a round, so that the encoder holds nothing that nobody wants.
void Scheduler::TidyMedia() {
  if (encoder_.busy()) {
    ClaimMedia();
    encoder_.DropUnwanted();
  }
  encoder_.BeginRound();
  if (std::exchange(forgets_media_, false)) encoder_.Clear();
}

// A job for whose snapshot there is no memory sits the step out, unless no other could run either.
void Scheduler::FillBatch() {
  for (Entry& entry : queue_) {
    if (!entry.running || entry.lacks_media) continue;
    Result<SnapshotRef> empty = pool_.TakeSnapshot();
    if (empty.ok()) {
      batch_.Add(*entry.job, NextStop(entry), *std::move(empty));
    } else if (batch_.parts().empty() || empty.status().code() != ErrorCode::kOutOfMemory) {
      End(entry, CatchAll([&] { return empty.status(); }));
    }
  }
  Compact();
}

// The next position at which a job needs a snapshot.
Index Scheduler::NextStop(const Entry& entry) const {
  const Track& track = *entry.job->track;
  const Index rows = track.path.rows;
  const Index interval = plan_.checkpoint_tokens;
  Index stop = entry.job->size();
  for (const Index at : {track.branch, entry.awaited, entry.job->landmark,
                         interval > 0 ? RoundUp(rows + 1, interval) : 0}) {
    if (at > rows) stop = std::min(stop, at);
  }
  return stop;
}

void Scheduler::RunBatch(Lock& lock) {
  // What drafts cost cannot be told in a step with prompts.
  const Index sequences = std::ssize(batch_.parts());
  const bool adapts = plan_.spec().most_drafts > 0 && !plan_.drafts.fixed && batch_.only_decodes();
  const std::optional<double> price = adapts               ? policy_.Price(sequences)
                                      : plan_.drafts.fixed ? std::optional(0.0)
                                                           : std::nullopt;
  lock.unlock();
  const Clock::time_point start = Clock::now();
  batch_.Run(price);
  const Clock::time_point end = Clock::now();
  lock.lock();

  ++counters_.steps;
  last_step_ = end - start;
  expected_calls_ = calls_;
  DraftPolicy::Step spent{sequences, 0, batch_.drafting() + std::exchange(settling_, {}),
                          last_step_ - batch_.drafting()};
  bool whole = true;
  auto entry = queue_.begin();
  for (Batch::Part& part : batch_.parts()) {
    spent.drafts += part.ahead.drafts;
    whole = whole && part.status.ok();
    entry = std::ranges::find(entry, queue_.end(), part.job, &Entry::job);
    Advance(*entry, part);
  }
  if (adapts && whole) policy_.Record(spent);
  const int divisor = spent.drafts > 0 ? kPatienceDivisorAfterDrafts : kPatienceDivisor;
  expected_by_ = end + std::min<Clock::duration>((end - start) / divisor, kLongestPatience);
  batch_.Clear();
  Compact();
}

void Scheduler::Advance(Entry& entry, Batch::Part& part) {
  if (!part.status.ok()) return End(entry, std::move(part.status));
  Job& job = *entry.job;
  Track& track = *job.track;
  const Index end = part.next.tokens();
  job.repeated += std::max<Index>(std::min(end, track.lost) - track.path.rows, 0);
  if (end >= track.lost) track.lost = 0;
  track.counters.tokens_evaluated += end - track.path.rows;
  counters_.tokens_evaluated += end - track.path.rows;
  track.counted = std::max(track.counted, end);
  if (part.ahead) return LookAhead(entry, std::move(part.ahead));
  pool_.tree().Commit(track.path, job.tokens.first(end));
  track.reached = std::move(part.next);

  const Index interval = plan_.checkpoint_tokens;
  if ((end == job.size() && job.ends_turn) || end == track.branch || end == entry.awaited ||
      end == job.landmark || (interval > 0 && end % interval == 0)) {
    pool_.tree().Keep(track.path, track.reached);
  }
  entry.call->progressed = true;
  if (end == job.size()) End(entry, {});
}

void Scheduler::LookAhead(Entry& entry, Lookahead ahead) {
  Track& track = *entry.job->track;
  ++track.counters.draft_passes;
  ++counters_.draft_passes;
  track.counters.tokens_drafted += ahead.drafts;
  counters_.tokens_drafted += ahead.drafts;
  entry.job->ahead = track.ahead = std::move(ahead);
  End(entry, {});
}

// A job that has nothing to evaluate and need not wait leaves the cancellation for the next.
void Scheduler::EndCancelled() {
  for (Entry& entry : queue_) {
    const Job& job = *entry.job;
    if (!job.cancelled() || job.complete() || job.foreseen()) continue;
    if (job.goal == Job::Goal::kRoom && !entry.tried) continue;
    End(entry, CatchAll([] { return Cancelled("the evaluation was cancelled"); }));
  }
  Compact();
}

void Scheduler::End(Entry& entry, Status status) {
  Job& job = *entry.job;
  if (status.code() == ErrorCode::kCancelled) job.track->cancelled = false;
  if (!status.ok()) encoder_.Abandon(job);
  job.track->GiveUpTicket();
  job.status = std::move(status);
  entry.call->progressed = true;
  Leave(entry);
}

void Scheduler::Leave(Entry& entry) {
  Job& job = *std::exchange(entry.job, nullptr);
  Track& track = *job.track;
  const bool stays_pinned = job.goal != Job::Goal::kLogits && job.status.ok();
  if (!stays_pinned && !track.ahead) pool_.tree().EndWrite(track.path);
  track.standing = stays_pinned ? Standing::kPinned : Standing::kIdle;
  track.expected_by =
      job.generates && job.status.ok() ? Clock::now() + kBetweenTokens : Clock::time_point();
  job.result = track.reached;
  if (std::exchange(entry.running, false)) --running_;
  if (--entry.call->jobs == 0) --calls_;
}

void Scheduler::Compact() {
  std::erase_if(queue_, [](const Entry& entry) { return entry.job == nullptr; });
}

}  // namespace kimi
