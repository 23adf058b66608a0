#pragma once

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "engine/batch.h"
#include "engine/engine.h"
#include "engine/job.h"
#include "engine/media/encoder.h"
#include "engine/page_pool.h"

namespace kimi {

// Merges the jobs of all sequences into steps. Safe to use from any thread.
//
// It has no thread of its own. One of the callers that are waiting drives: it admits jobs in the
// order of their tickets, runs a step for all of them, and then lets any caller take over. An
// admitted job has the pages for all its tokens, so it never waits for more. While its pictures
// are encoded, the towers and the steps of other jobs take turns.
class Scheduler {
 public:
  explicit Scheduler(std::shared_ptr<Engine> engine);

  Engine& engine() const { return *engine_; }

  // A track belongs to the scheduler from the one call to the other.
  void Add(Track& track);
  void Remove(Track& track) noexcept;

  enum class Until : std::uint8_t {
    kDone,
    kProgress,  // Any of the jobs has had a step, or has ended. The others are withdrawn.
  };
  void Run(std::span<Job* const> jobs, Until until) noexcept;

  // Follows a job that left its pages pinned. If there is a snapshot, the track goes on from it,
  // and the pages hold `tokens`.
  void Unpin(Track& track, const SnapshotRef& filled = {},
             std::span<const TokenId> tokens = {}) noexcept;

  // As in PagePool, for tracks that have no job.
  void Cut(Track& track, Index tokens) noexcept;
  void Clear(Track& track) noexcept;
  void Share(const Track& from, Track& to) noexcept;
  void ClearCache() noexcept;

  // Learns what became of a draft whose predecessors were accepted.
  void NoteDraft(Track& track, float confidence, bool accepted) noexcept;

  ModelCounters counters() noexcept;
  SessionCounters counters(const Track& track) noexcept;

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  struct Call {
    Until until;
    Index jobs;  // That are still in the queue.
    bool progressed = false;
  };

  struct Entry {
    Job* job;  // Null from Leave() to Compact().
    Call* call;
    bool running = false;
    bool tried = false;
    bool lacks_media = false;  // Whether it sits this round out, for a picture to be encoded.
    Index awaited = 0;         // A position at which a waiting job needs a checkpoint.
  };

  void Drive(Lock& lock, const Call& own);
  void Withdraw();
  void Admit();
  Result<bool> TryToAdmit(Entry& entry, bool pages_are_owed);
  Status Settle(Job& job);
  bool Follows(const Job& job);
  Result<bool> MakeRoom(Entry& entry);
  void CountReuse(const Job& job, Index tokens);
  void EncodeMedia(Lock& lock);
  Index ClaimMedia();
  void TidyMedia();
  void FillBatch();
  Index NextStop(const Entry& entry) const;
  void RunBatch(Lock& lock);
  void LookAhead(Entry& entry, Lookahead ahead);
  void Advance(Entry& entry, Batch::Part& part);
  void EndCancelled();
  void End(Entry& entry, Status status);
  void Leave(Entry& entry);
  void Compact();

  std::shared_ptr<Engine> engine_;
  const Plan& plan_;

  std::mutex mutex_;
  std::condition_variable round_ended_;
  std::condition_variable arrived_;  // A call has, or pages have been unpinned.
  PagePool pool_;
  std::vector<Entry> queue_;  // By ticket, with the capacity for every track.
  Index tracks_ = 0;
  Index calls_ = 0;
  Index running_ = 0;
  std::uint64_t clock_ = 0;
  ModelCounters counters_;
  DraftPolicy policy_;

  bool forgets_media_ = false;  // Whether ClearCache() has left that to the driver.

  bool driven_ = false;  // Only the driver uses what follows.
  MediaEncoder encoder_;
  Batch batch_;
  Index expected_calls_ = 0;
  Clock::time_point expected_by_;
  Seconds last_step_{};
  Seconds settling_{};  // Since the last step.
};

}  // namespace kimi
