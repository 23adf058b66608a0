#pragma once

#include <atomic>
#include <mutex>

#include "base/status.h"

namespace kimi {

// A failure that is for good: the first stays. Safe to use from any thread, and read without a
// lock.
class FirstFailure {
 public:
  // Calls `describe` for the Status, unless there is one already.
  template <typename Describe>
  void Record(const Describe& describe) noexcept {
    const std::lock_guard lock(mutex_);
    if (happened_) return;
    status_ = CatchAll(describe);
    happened_ = true;
  }

  bool happened() const { return happened_; }
  Status status() const { return happened_ ? status_ : Status(); }

 private:
  std::mutex mutex_;
  Status status_;  // Written once, before the flag.
  std::atomic<bool> happened_ = false;
};

}  // namespace kimi
