#include "base/read_ahead.h"

#include <algorithm>

#include "base/status.h"
#include "base/threads.h"

namespace kimi {
namespace {

// Each has 2 to 4 MiB in flight if it reads through a mapping.
constexpr Index kThreads = 32;

}  // namespace

ReadAhead::~ReadAhead() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

Status ReadAhead::Await(Index needed, Index allowed) {
  std::unique_lock lock(mutex_);
  if (threads_.empty()) {
    KIMI_RETURN_IF_ERROR(StartThreads(
        "kimi-reader", std::min(kThreads, std::ssize(done_)), [this](Index) { Work(); }, threads_));
  }
  if (allowed = std::min(allowed, std::ssize(done_)); allowed > allowed_) {
    allowed_ = allowed;
    changed_.notify_all();
  }
  changed_.wait(lock, [&] { return complete_ >= needed || stopping_; });
  return error_;
}

void ReadAhead::Work() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return stopping_ || begun_ < allowed_; });
    if (stopping_) return;
    const Index number = begun_++;
    lock.unlock();
    Status status = CatchAll([&] { return read_(number); });
    lock.lock();
    if (!status.ok() && !std::exchange(stopping_, true)) error_ = std::move(status);
    done_[number] = true;
    while (complete_ < begun_ && done_[complete_]) ++complete_;
    changed_.notify_all();
  }
}

}  // namespace kimi
