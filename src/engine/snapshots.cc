#include "engine/snapshots.h"

#include <bit>

#include "base/status.h"
#include "model/decoder.h"

namespace kimi {
namespace {

Index StateOffset(const ModelSpec& spec) {
  return RoundUp(BytesOf<float>(spec.vocab_size), kPlacementAlignment);
}

}  // namespace

Index SnapshotPool::SnapshotBytes(const ModelSpec& spec) {
  return StateOffset(spec) + Decoder::StateBytes(spec);
}

Status SnapshotPool::Reserve(const ModelSpec& spec, Allocator allocate) {
  bytes_ = SnapshotBytes(spec);
  state_offset_ = StateOffset(spec);
  allocate_ = std::move(allocate);
  for (Index i = 0; i < kOfOneCall; ++i) KIMI_RETURN_IF_ERROR(Grow());
  return {};
}

Result<SnapshotRef> SnapshotPool::Take() {
  while (true) {
    if (const std::lock_guard lock(mutex_); !unused_.empty()) {
      Slot* slot = unused_.back().release();
      unused_.pop_back();
      slot->snapshot.serial = ++taken_;
      return SnapshotRef(slot);
    }
    KIMI_RETURN_IF_ERROR(Grow());
  }
}

void SnapshotPool::Trim(Index spare) noexcept {
  const std::lock_guard lock(mutex_);
  for (; std::ssize(unused_) > spare; --slots_) unused_.pop_back();
}

Status SnapshotPool::Grow() {
  // This may wait for the backend, so the pool is not locked yet.
  KIMI_ASSIGN_OR_RETURN(Buffer memory, allocate_(bytes_));
  Snapshot snapshot{.logits = memory.as<float>()};
  if (bytes_ > state_offset_) snapshot.state = snapshot.logits + state_offset_ / BytesOf<float>(1);
  std::unique_ptr<Slot> slot(new Slot{this, std::move(memory), snapshot});

  const std::lock_guard lock(mutex_);
  unused_.reserve(std::bit_ceil(static_cast<std::size_t>(slots_ + 1)));
  unused_.push_back(std::move(slot));
  ++slots_;
  return {};
}

void SnapshotPool::GiveBack(Slot* slot) noexcept {
  const std::lock_guard lock(mutex_);
  unused_.emplace_back(slot);
}

}  // namespace kimi
