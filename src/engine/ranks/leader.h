#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "base/fair_mutex.h"
#include "engine/ranks/orders.h"
#include "engine/ranks/rank.h"

namespace kimi {

// Rank 0, which has all ranks do what a Shard does alone.
//
// Its callers hold `turn`. So does a thread of its own, which has the followers free what is no
// longer needed, and shows them while the model is idle that rank 0 lives.
class Leader {
 public:
  // Both must outlive it.
  Leader(Rank& rank, FairMutex& turn) : rank_(rank), turn_(turn), order_(rank.shard().plan()) {}
  ~Leader();

  Status Start();

  // Ends the followers' work, with this outcome. The destructor does, unless this has.
  void Dismiss(const Status& outcome) noexcept;

  Status Step(std::span<const StepSequence> step, TokenId* best, absl::FunctionRef<bool()> give_up);
  Status Settle(const Replay& replay, float* logits, const float* from);
  Status RunDraft(const DraftPass& pass);
  Status Encode(std::span<TowerTask> tasks, Seconds duration);
  Status CopyRows(PageId from, PageId to, Index rows);
  Status Download(int from, std::span<const Extent> extents, std::span<std::byte> host);
  Status Upload(int first, int ranks, std::span<const Extent> extents, std::span<std::byte> host);

  // The memory of a snapshot, for whose state each follower gets some too.
  Result<Buffer> AllocateSnapshot(Index bytes);

  // Needs no turn. The memory goes between two steps, since freeing a GPU's waits for its queue.
  void Dispose(Buffer snapshot) noexcept;

 private:
  using Clock = std::chrono::steady_clock;

  Status Send();
  Status FreeDisposed();
  void Tend();

  Rank& rank_;
  FairMutex& turn_;
  Order order_;
  Clock::time_point last_order_ = Clock::now();
  Index snapshots_ = 0;

  std::mutex mutex_;              // For these three.
  std::vector<Buffer> disposed_;  // With the capacity for all.
  bool stopping_ = false;
  std::condition_variable changed_;
  std::vector<std::thread> tender_;
};

}  // namespace kimi
