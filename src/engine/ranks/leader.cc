#include "engine/ranks/leader.h"

#include "base/errors.h"
#include "base/threads.h"
#include "engine/snapshots.h"

namespace kimi {
namespace {

constexpr int kBeatsInPatience = 4;

}  // namespace

Leader::~Leader() { Dismiss({}); }

void Leader::Dismiss(const Status& outcome) noexcept {
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(stopping_, true)) return;
  }
  changed_.notify_all();
  for (std::thread& thread : tender_) thread.join();
  order_.Begin(OrderKind::kStop);
  std::ignore = CatchAll([&] {
    KIMI_RETURN_IF_ERROR(Send());
    return rank_.peers().Agree(outcome);
  });
}

Status Leader::Start() {
  return StartThreads(
      "kimi-ranks", 1, [this](Index /*place*/) { Tend(); }, tender_);
}

Status Leader::Send() {
  last_order_ = Clock::now();
  return order_.Send(rank_.peers().channel());
}

Status Leader::Step(std::span<const StepSequence> step, TokenId* best,
                    absl::FunctionRef<bool()> give_up) {
  if (give_up()) return Cancelled("the evaluation was cancelled");
  order_.Begin(OrderKind::kStep);
  order_.Put(std::ssize(step));
  for (const StepSequence& sequence : step) {
    const Index length = sequence.first_position + std::ssize(sequence.tokens);
    order_.PutAll(sequence.tokens);
    order_.PutAll(sequence.pages.first(CeilDiv(length, kPageTokens)));
    order_.Put(sequence.first_position, sequence.logit_rows, sequence.drafts, sequence.state_before,
               sequence.state_after, std::ssize(sequence.embedded));
    for (const auto& [position, values] : sequence.embedded) {
      order_.Put(position);
      order_.PutAll(values);
    }
  }
  KIMI_RETURN_IF_ERROR(Send());
  return rank_.Step(step, best, give_up);
}

Status Leader::Settle(const Replay& replay, float* logits, const float* from) {
  if (replay.state_after == nullptr) return rank_.shard().Settle(replay, logits, from);
  order_.Begin(OrderKind::kSettle);
  order_.Put(replay);
  KIMI_RETURN_IF_ERROR(Send());
  return rank_.Conclude(rank_.shard().Settle(replay, logits, from));
}

Status Leader::RunDraft(const DraftPass& pass) {
  order_.Begin(OrderKind::kDraft);
  order_.Put(pass.rows, pass.drafts, std::ssize(pass.blocks));
  for (const DraftBlock& block : pass.blocks) {
    order_.Put(block.anchor, block.position);
    order_.PutAll(block.pages.first(CeilDiv(block.position + pass.rows, kPageTokens)));
  }
  KIMI_RETURN_IF_ERROR(Send());
  return rank_.RunDraft(pass);
}

Status Leader::Encode(std::span<TowerTask> tasks, Seconds duration) {
  order_.Begin(OrderKind::kEncode);
  order_.Put(duration);
  for (const TowerTask& task : tasks) {
    order_.Put(task.kind, task.shape);
    order_.PutAll(&task == tasks.data() ? task.pixels.first(0) : task.pixels);
  }
  KIMI_RETURN_IF_ERROR(Send());
  return rank_.Encode(tasks, duration);
}

Status Leader::CopyRows(PageId from, PageId to, Index rows) {
  order_.Begin(OrderKind::kCopyRows);
  order_.Put(from, to, rows);
  KIMI_RETURN_IF_ERROR(Send());
  return rank_.Conclude(rank_.shard().CopyRows(from, to, rows));
}

Status Leader::Download(int from, std::span<const Extent> extents, std::span<std::byte> host) {
  order_.Begin(OrderKind::kDownload);
  order_.Put(from, 1);
  order_.PutAll(extents);
  KIMI_RETURN_IF_ERROR(Send());
  return rank_.Download(from, extents, host);
}

Status Leader::Upload(int first, int ranks, std::span<const Extent> extents,
                      std::span<std::byte> host) {
  order_.Begin(OrderKind::kUpload);
  order_.Put(first, ranks);
  order_.PutAll(extents);
  KIMI_RETURN_IF_ERROR(Send());
  return rank_.Upload(first, ranks, extents, host);
}

Result<Buffer> Leader::AllocateSnapshot(Index bytes) {
  KIMI_RETURN_IF_ERROR(FreeDisposed());
  {
    const std::lock_guard lock(mutex_);
    disposed_.reserve(snapshots_ + 1);
  }
  KIMI_ASSIGN_OR_RETURN(Buffer memory, rank_.shard().AllocateState(bytes));
  if (const float* state = SnapshotPool::StateIn(memory, rank_.shard().plan().spec())) {
    order_.Begin(OrderKind::kAddState);
    order_.Put(state);
    KIMI_RETURN_IF_ERROR(Send());
    KIMI_RETURN_IF_ERROR(rank_.Conclude({}));
  }
  ++snapshots_;
  return memory;
}

void Leader::Dispose(Buffer snapshot) noexcept {
  const std::lock_guard lock(mutex_);
  disposed_.push_back(std::move(snapshot));
  changed_.notify_all();
}

Status Leader::FreeDisposed() {
  {
    const std::lock_guard lock(mutex_);
    std::vector<const float*> states;
    states.reserve(disposed_.size());
    for (const Buffer& memory : disposed_) {
      states.push_back(SnapshotPool::StateIn(memory, rank_.shard().plan().spec()));
    }
    order_.Begin(OrderKind::kForget);
    order_.PutAll<const float*>(states);
    snapshots_ -= std::ssize(disposed_);
    disposed_.clear();
  }
  KIMI_RETURN_IF_ERROR(Send());
  return rank_.Conclude({});
}

void Leader::Tend() {
  const auto beat =
      std::chrono::duration_cast<Clock::duration>(rank_.peers().patience() / kBeatsInPatience);
  for (Status status;;) {
    std::unique_lock lock(mutex_);
    const bool called = changed_.wait_for(
        lock, beat, [&] { return stopping_ || (status.ok() && !disposed_.empty()); });
    if (stopping_) return;
    lock.unlock();
    const std::lock_guard turn(turn_);
    if (called || Clock::now() - last_order_ >= beat / 2)
      status = CatchAll([&] { return FreeDisposed(); });
  }
}

}  // namespace kimi
