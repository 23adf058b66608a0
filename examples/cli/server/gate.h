#pragma once

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <mutex>

#include "options.h"

namespace kimi::cli::server {

// Lets only so many threads do something at once.
class Gate {
 public:
  explicit Gate(std::size_t places) : places_(places), free_(places) {}

  class Place {
   public:
    // `poll` is called often during the wait, and may throw to end it.
    Place(Gate& gate, const std::function<void()>& poll) : gate_(gate) {
      std::unique_lock lock(gate_.mutex_);
      while (!gate_.freed_.wait_for(lock, kWatchInterval, [&] { return gate.free_ > 0; })) poll();
      --gate_.free_;
    }
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;
    ~Place() {
      const std::lock_guard lock(gate_.mutex_);
      ++gate_.free_;
      gate_.freed_.notify_all();
    }

   private:
    Gate& gate_;
  };

  void AwaitEmpty() {
    std::unique_lock lock(mutex_);
    freed_.wait(lock, [this] { return free_ == places_; });
  }

 private:
  const std::size_t places_;
  std::mutex mutex_;
  std::condition_variable freed_;
  std::size_t free_;
};

}  // namespace kimi::cli::server
