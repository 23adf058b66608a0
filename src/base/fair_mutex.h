#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace kimi {

// A mutex that is granted in the order asked. With a plain one, a thread that unlocks and at once
// locks again can keep the others waiting for ever.
class FairMutex {
 public:
  void lock() {
    std::unique_lock guard(mutex_);
    const std::uint64_t ticket = issued_++;
    turn_.wait(guard, [&] { return serving_ == ticket; });
  }

  void unlock() {
    const std::lock_guard guard(mutex_);
    ++serving_;
    turn_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable turn_;
  std::uint64_t issued_ = 0;
  std::uint64_t serving_ = 0;
};

}  // namespace kimi
