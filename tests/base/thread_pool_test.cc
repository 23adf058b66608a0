#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <chrono>

namespace kimi {
namespace {

TEST(ThreadPool, RunsEachTaskOnceAndLendsEachThreadIndexToOneTask) {
  for (const Index threads : {1, 2, 3, 64}) {
    const auto pool = ThreadPool::Create(threads).value();
    std::vector<std::atomic<bool>> in_use(threads);
    for (Index tasks = 0; tasks < 200; ++tasks) {
      std::vector<int> runs(tasks);
      pool->Run(tasks, [&](Index task, Index thread) {
        EXPECT_FALSE(in_use.at(thread).exchange(true));
        ++runs.at(task);
        in_use.at(thread) = false;
      });
      ASSERT_EQ(runs, std::vector<int>(tasks, 1));
    }
  }
}

TEST(ThreadPool, SleepingWorkersWakeForTasks) {
  const auto pool = ThreadPool::Create(3).value();
  for (int round = 0; round < 3; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    std::atomic<int> arrived = 0;
    std::vector<int> tasks_of_thread(3);
    pool->Run(3, [&](Index /*task*/, Index thread) {
      ++tasks_of_thread.at(thread);
      for (++arrived; arrived < 3;) std::this_thread::yield();
    });
    EXPECT_EQ(tasks_of_thread, std::vector<int>(3, 1));
  }
}

}  // namespace
}  // namespace kimi
