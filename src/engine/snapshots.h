#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "base/memory.h"
#include "checkpoint/model_spec.h"

namespace kimi {

// All that follows from a sequence's first tokens, other than their cache rows. Each step fills a
// fresh one, which then never changes; so a fork, a checkpoint or an undo costs only a reference.
struct Snapshot {
  float* logits = nullptr;   // In the backend's memory, and all finite. See also Lookahead.
  float* state = nullptr;    // Likewise, the recurrent state of all layers. Null without KDA.
  Index tokens = 0;          // How many it follows.
  TokenId best = -1;         // The token with the largest logit, the lowest among equals.
  std::uint64_t serial = 0;  // Tells it from every other, whatever memory they have had.
};

class SnapshotRef;

// Recycles the memory of snapshots. Safe to use from any thread.
class SnapshotPool {
 public:
  using Allocator = std::function<Result<Buffer>(Index bytes)>;
  using Disposer = std::function<void(Buffer)>;  // Does not throw.

  // The one before a call, which a failure returns to, and those before and after its step.
  static constexpr Index kOfOneCall = 3;

  // With this many, calls of so many sessions can always take turns: one at a time has its third.
  static constexpr Index ToRun(Index sessions) { return (kOfOneCall - 1) * sessions + 1; }

  static Index SnapshotBytes(const ModelSpec& spec);

  // Null unless the model is recurrent. If only other ranks' layers are, it just names their state.
  static float* StateIn(const Buffer& memory, const ModelSpec& spec);

  // Allocates enough for one call. There will never be more than `most`. `spec` must outlive the
  // pool.
  Status Reserve(const ModelSpec& spec, Index most, Allocator allocate, Disposer dispose);

  // Its memory holds anything.
  Result<SnapshotRef> Take();

  // Frees the memory of all unused snapshots but `spare`.
  void Trim(Index spare) noexcept;

 private:
  friend class SnapshotRef;

  struct Slot {
    SnapshotPool* pool;
    Buffer memory;
    Snapshot snapshot;
    std::atomic<Index> references = 0;
  };

  Status Grow();
  void GiveBack(Slot* slot) noexcept;

  const ModelSpec* spec_ = nullptr;
  Index bytes_ = 0;
  Index most_ = 0;
  Allocator allocate_;
  Disposer dispose_;

  std::mutex mutex_;
  std::vector<std::unique_ptr<Slot>> unused_;  // A stack, with the capacity for all.
  Index slots_ = 0;                            // With those that are being allocated.
  std::uint64_t taken_ = 0;
};

// Shares a snapshot, as a shared_ptr would, but allocates nothing. It must not outlive the pool.
class SnapshotRef {
 public:
  SnapshotRef() = default;
  SnapshotRef(const SnapshotRef& other) noexcept : SnapshotRef(other.slot_) {}
  SnapshotRef(SnapshotRef&& other) noexcept : slot_(std::exchange(other.slot_, nullptr)) {}
  SnapshotRef& operator=(SnapshotRef other) noexcept {
    std::swap(slot_, other.slot_);
    return *this;
  }
  ~SnapshotRef() {
    if (slot_ != nullptr && --slot_->references == 0) slot_->pool->GiveBack(slot_);
  }

  explicit operator bool() const { return slot_ != nullptr; }
  Snapshot& operator*() const { return slot_->snapshot; }
  Snapshot* operator->() const { return &slot_->snapshot; }

  // A null reference stands for the start of a sequence.
  Index tokens() const { return slot_ != nullptr ? slot_->snapshot.tokens : 0; }
  bool shared() const { return slot_->references > 1; }

 private:
  friend class SnapshotPool;

  explicit SnapshotRef(SnapshotPool::Slot* slot) noexcept : slot_(slot) {
    if (slot_ != nullptr) ++slot_->references;
  }

  SnapshotPool::Slot* slot_ = nullptr;
};

}  // namespace kimi
