#include "engine/state_pool.h"

#include "base/status.h"

namespace kimi {

void StatePool::GiveBack::operator()(float* state) const noexcept {
  const std::lock_guard lock(pool->mutex_);
  pool->free_.push_back(state);
}

Status StatePool::Reserve(Index slot_bytes, Allocator allocate) {
  slot_bytes_ = slot_bytes;
  allocate_ = std::move(allocate);
  for (Index i = 0; slot_bytes > 0 && i < kSlotsOfOneCall; ++i) KIMI_RETURN_IF_ERROR(Grow());
  return {};
}

Result<StatePool::Slot> StatePool::Take() {
  if (slot_bytes_ == 0) return Slot();
  while (true) {
    if (const std::lock_guard lock(mutex_); !free_.empty()) {
      Slot slot(free_.back(), GiveBack{this});
      free_.pop_back();
      return slot;
    }
    KIMI_RETURN_IF_ERROR(Grow());
  }
}

Status StatePool::Grow() {
  // This may wait for another sequence's step, so the pool is not locked yet.
  KIMI_ASSIGN_OR_RETURN(Buffer memory, allocate_(slot_bytes_));
  const std::lock_guard lock(mutex_);
  free_.reserve(memory_.size() + 1);
  free_.push_back(memory_.emplace_back(std::move(memory)).as<float>());
  return {};
}

}  // namespace kimi
