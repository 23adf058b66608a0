#include "base/thread_pool.h"

#include <chrono>

#include "base/status.h"
#include "base/threads.h"

namespace kimi {
namespace {

// Long enough to span the sampling between two decode steps.
constexpr auto kSpinTime = std::chrono::milliseconds(2);

// Polls `done` for a few microseconds, then offers the core to any thread that is waiting for one.
template <typename Done>
bool SpinBriefly(Done done) {
  for (int i = 0; i < 128; ++i) {
    if (done()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");  // Unlike `yield`, this waits.
#endif
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

Result<std::unique_ptr<ThreadPool>> ThreadPool::Create(Index threads,
                                                       std::span<const NumaNode> nodes) {
  std::unique_ptr<ThreadPool> pool(new ThreadPool(std::max<Index>(std::ssize(nodes), 1)));
  const auto work = [&self = *pool, homes = std::vector(nodes.begin(), nodes.end())](Index worker) {
    const Index thread = worker + 1;
    if (!homes.empty()) RunOnNode(homes[self.NodeOf(thread)]);
    while (self.WaitForTasks(thread)) self.RunTasks(thread);
  };
  KIMI_RETURN_IF_ERROR(StartThreads("kimi-worker", threads - 1, work, pool->workers_));
  return pool;
}

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::Run(Index tasks, Body body) {
  if (tasks <= 1 || workers_.empty()) {
    for (Index task = 0; task < tasks; ++task) body(task, 0);
    return;
  }
  RunFrom({&of_all_, 1}, tasks, body);
}

void ThreadPool::RunOnEachNode(Index tasks, Body body) {
  if (nodes() == 1) return Run(tasks, body);
  RunFrom(of_node_, tasks, body);
}

void ThreadPool::RunFrom(std::span<Queue> queues, Index tasks, Body body) {
  body_ = &body;
  tasks_ = tasks;
  unfinished_.store(tasks * std::ssize(queues), std::memory_order_relaxed);
  // Sequentially consistent, as in WaitForTasks(): either a worker sees the tasks before it sleeps,
  // or this thread sees the sleeper.
  for (Queue& queue : queues) queue.unclaimed.store(tasks);
  if (sleepers_.load() > 0) {
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
  }
  RunTasks(0);
  while (!SpinBriefly([this] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
  }
}

void ThreadPool::RunTasks(Index thread) {
  Index finished = 0;
  Queue& own = of_node_[NodeOf(thread)];
  Queue& queue = own.unclaimed.load(std::memory_order_relaxed) > 0 ? own : of_all_;
  for (Index left = 0; (left = queue.unclaimed.fetch_sub(1, std::memory_order_acquire)) > 0;) {
    (*body_)(tasks_ - left, thread);
    ++finished;
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

bool ThreadPool::WaitForTasks(Index thread) {
  const Queue& own = of_node_[NodeOf(thread)];
  const auto has_tasks = [&] { return of_all_.unclaimed.load() > 0 || own.unclaimed.load() > 0; };
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    if (SpinBriefly(has_tasks)) return true;
  } while (std::chrono::steady_clock::now() < deadline);

  std::unique_lock lock(mutex_);
  ++sleepers_;
  // Any wake-up returns to spinning: the loop that caused it may be over, but more will follow.
  if (!stopping_ && !has_tasks()) wake_.wait(lock);
  --sleepers_;
  return !stopping_;
}

}  // namespace kimi
