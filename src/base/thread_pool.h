#pragma once

#include <absl/functional/function_ref.h>

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "base/numa.h"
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

  // `threads` includes the caller of Run(), and is no less than the number of `nodes`. Threads are
  // dealt out to those in turn and kept there. The caller is not bound, and counts as on the first,
  // where a core is left for it.
  static Result<std::unique_ptr<ThreadPool>> Create(Index threads,
                                                    std::span<const NumaNode> nodes = {});
  ~ThreadPool();

  Index size() const { return std::ssize(workers_) + 1; }
  Index nodes() const { return std::ssize(of_node_); }  // At least 1.
  Index NodeOf(Index thread) const { return thread % nodes(); }

  // Calls `body`, which must not throw, for each task in [0, tasks), starting them in order. One
  // caller at a time. Allocates nothing.
  void Run(Index tasks, Body body);

  // Likewise, but each node runs all the tasks, on its own threads.
  void RunOnEachNode(Index tasks, Body body);

 private:
  // How many tasks are unclaimed. Goes below zero when threads race for the last.
  struct alignas(64) Queue {
    std::atomic<Index> unclaimed = 0;
  };

  explicit ThreadPool(Index nodes) : of_node_(nodes) {}
  void RunFrom(std::span<Queue> queues, Index tasks, Body body);
  void RunTasks(Index thread);
  bool WaitForTasks(Index thread);

  // Written only while no task is claimed, and read only by a thread that has claimed one.
  const Body* body_ = nullptr;
  Index tasks_ = 0;

  std::vector<Queue> of_node_;
  Queue of_all_;
  alignas(64) std::atomic<Index> unfinished_ = 0;

  alignas(64) std::atomic<Index> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace kimi
