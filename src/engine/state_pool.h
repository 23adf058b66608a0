#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "base/memory.h"

namespace kimi {

// The slots that hold sequences' recurrent state, each that of all layers at one position. The pool
// grows to the most that were ever in use at once. Safe to use from any thread.
class StatePool {
  struct GiveBack {
    StatePool* pool;
    void operator()(float* state) const noexcept;
  };

 public:
  // Null in a model that has no such state. It must not outlive the pool.
  using Slot = std::unique_ptr<float, GiveBack>;
  using Allocator = std::function<Result<Buffer>(Index bytes)>;

  // The state before a call, which a failure returns to, and those before and after its step.
  static constexpr Index kSlotsOfOneCall = 3;

  // Allocates that many.
  Status Reserve(Index slot_bytes, Allocator allocate);

  // A slot that holds anything.
  Result<Slot> Take();

 private:
  Status Grow();

  Index slot_bytes_ = 0;
  Allocator allocate_;

  std::mutex mutex_;
  std::vector<Buffer> memory_;
  std::vector<float*> free_;  // A stack, with the capacity for all.
};

}  // namespace kimi
