#include "base/numa.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <atomic>
#include <numeric>

#include "base/thread_pool.h"
#include "support/files.h"

namespace kimi::test {
namespace {

std::vector<NumaNode> Find(std::string_view with_memory, const std::vector<std::string>& lists,
                           const std::vector<int>& allowed) {
  const TempDir root;
  const std::filesystem::path folder = root / "sys/devices/system/node";
  for (std::size_t id = 0; id < lists.size(); ++id) {
    std::filesystem::create_directories(folder / ("node" + std::to_string(id)));
    WriteFile(folder / ("node" + std::to_string(id)) / "cpulist", lists[id] + "\n");
  }
  if (!lists.empty()) WriteFile(folder / "has_memory", with_memory);
  return FindNumaNodes(root.path(), allowed);
}

TEST(Numa, NodesAreUsedOnlyIfTheyCanShareTheWork) {
  const std::vector<std::string> two = {"0-1,4-5", "2,3,6-7", ""};
  const std::vector<int> all = {0, 1, 2, 3, 4, 5, 6, 7};
  const std::vector<NumaNode> nodes = Find("0-2\n", two, all);
  ASSERT_EQ(nodes.size(), 2);
  EXPECT_EQ(nodes[0].cpus, (std::vector{0, 1, 4, 5}));
  EXPECT_EQ(nodes[1].id, 1);
  EXPECT_EQ(Find("0-1\n", two, {1, 2})[1].cpus, std::vector{2});

  EXPECT_TRUE(Find("0-1\n", two, {0, 1, 4}).empty());
  EXPECT_TRUE(Find("0-1\n", two, {0, 1, 2, 4, 5}).empty());
  EXPECT_TRUE(Find("0,2\n", {"0-1", "2-3", "4-5", "6-7"}, all).empty());
  EXPECT_TRUE(Find("", {}, all).empty());
}

TEST(Numa, EachRowBelongsToOneNode) {
  for (const Index rows : {1, 64, 65, 576, 2048, 7168}) {
    for (const Index nodes : {1, 2, 3, 4, 8}) {
      Index end = 0;
      for (Index node = 0; node < nodes; ++node) {
        const NodeRows own(rows, node, nodes);
        EXPECT_EQ(own.begin, std::exchange(end, own.end));
        EXPECT_LT(own.end - own.begin, rows / nodes + 65);
      }
      EXPECT_EQ(end, rows);
    }
  }
}

TEST(Numa, ANodesTasksRunOnItsOwnThreadsAndCpus) {
  cpu_set_t before;
  ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &before)) cpus.push_back(cpu);
  }
  std::vector<NumaNode> nodes;
  nodes.reserve(4);
  for (int id = 0; id < 4; ++id) nodes.push_back({id, {cpus[id % cpus.size()]}});
  const auto pool = ThreadPool::Create(6, nodes).value();

  for (const Index tasks : {1, 7, 0, 50}) {
    std::vector<std::atomic<int>> runs(4 * tasks);
    std::atomic<int> strays = 0;
    pool->RunOnEachNode(tasks, [&](Index task, Index thread) {
      const Index node = pool->NodeOf(thread);
      ++runs[node * tasks + task];
      if (thread > 0 && sched_getcpu() != nodes[node].cpus[0]) ++strays;
    });
    pool->Run(4 * tasks, [&](Index task, Index /*thread*/) { ++runs[task]; });
    for (const std::atomic<int>& count : runs) EXPECT_EQ(count, 2);
    EXPECT_EQ(strays, 0);
  }
  cpu_set_t after;
  ASSERT_EQ(sched_getaffinity(0, sizeof after, &after), 0);
  EXPECT_TRUE(CPU_EQUAL(&before, &after));
}

}  // namespace
}  // namespace kimi::test
