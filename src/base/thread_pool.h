#pragma once

#include <absl/functional/function_ref.h>

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/numeric.h"
#include "kimi/result.h"

namespace kimi {

// Threads that share the tasks of one loop at a time.
//
// A loop ends when its tasks are done, not when every thread has seen it, so a thread that the
// system has put aside holds nobody up unless it is inside a task. Idle threads spin briefly, since
// the next loop of a forward pass is microseconds away, and then sleep.
class ThreadPool {
 public:
  // `thread` is below size() and belongs to one task at a time, so it can index scratch memory.
  using Body = absl::FunctionRef<void(Index task, Index thread)>;

  // `threads` includes the caller of Run().
  static Result<std::unique_ptr<ThreadPool>> Create(Index threads);
  ~ThreadPool();

  Index size() const { return std::ssize(workers_) + 1; }

  // Calls `body`, which must not throw, for each task in [0, tasks), starting them in order. One
  // caller at a time. Allocates nothing.
  void Run(Index tasks, Body body);

 private:
  ThreadPool() = default;
  void Work(Index thread);
  void RunTasks(Index thread);
  bool WaitForTasks();

  // Written only while no task is claimed, and read only by a thread that has claimed one.
  const Body* body_ = nullptr;
  Index tasks_ = 0;

  alignas(64) std::atomic<Index> unclaimed_ = 0;  // Goes below zero when threads race for the last.
  alignas(64) std::atomic<Index> unfinished_ = 0;

  alignas(64) std::atomic<Index> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace kimi
