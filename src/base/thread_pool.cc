#include "base/thread_pool.h"

#include <absl/cleanup/cleanup.h>
#include <pthread.h>

#include <chrono>
#include <csignal>
#include <system_error>

#include "base/errors.h"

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

Result<std::unique_ptr<ThreadPool>> ThreadPool::Create(Index threads) {
  // Workers inherit this mask, so the host's signals go to the host's own threads.
  sigset_t blocked;
  sigset_t original;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_BLOCK, &blocked, &original);
  const absl::Cleanup restore = [&] { pthread_sigmask(SIG_SETMASK, &original, nullptr); };

  std::unique_ptr<ThreadPool> pool(new ThreadPool);
  try {
    for (Index thread = 1; thread < threads; ++thread) {
      pool->workers_.emplace_back(&ThreadPool::Work, pool.get(), thread);
    }
  } catch (const std::system_error& error) {
    return OutOfMemory("could start only {} of {} threads ({}); ask for fewer", pool->size(),
                       threads, error.what());
  }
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
  body_ = &body;
  tasks_ = tasks;
  unfinished_.store(tasks, std::memory_order_relaxed);
  // Sequentially consistent, as in WaitForTasks(): either a worker sees the tasks before it sleeps,
  // or this thread sees the sleeper.
  unclaimed_.store(tasks);
  if (sleepers_.load() > 0) {
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
  }
  RunTasks(0);
  while (!SpinBriefly([this] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
  }
}

void ThreadPool::Work(Index thread) {
  pthread_setname_np(pthread_self(), "kimi-worker");
  while (WaitForTasks()) RunTasks(thread);
}

void ThreadPool::RunTasks(Index thread) {
  Index finished = 0;
  for (Index left = 0; (left = unclaimed_.fetch_sub(1, std::memory_order_acquire)) > 0;) {
    (*body_)(tasks_ - left, thread);
    ++finished;
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

bool ThreadPool::WaitForTasks() {
  const auto has_tasks = [this] { return unclaimed_.load() > 0; };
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
