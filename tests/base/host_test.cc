#include "base/host.h"

#include <gtest/gtest.h>

#include "support/files.h"

namespace kimi::test {
namespace {

class Host : public testing::Test {
 protected:
  void SetUp() override { Write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:   8000 kB\n"); }

  void Write(const std::string& name, std::string_view text) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    WriteFile(root_ / name, text);
  }

  TempDir root_;
};

TEST_F(Host, WithoutLimitsTheMachineCounts) {
  Write("proc/self/cgroup", "0::/\n");
  Write("sys/fs/cgroup/memory.max", "max\n");
  EXPECT_EQ(AvailableMemory(root_.path()), 8000 * 1024);
}

TEST_F(Host, AnAncestorsLimitsApplyInCgroupV2) {
  Write("proc/self/cgroup", "0::/pod/app\n");
  Write("sys/fs/cgroup/pod/memory.max", "5000\n");
  Write("sys/fs/cgroup/pod/memory.stat", "file 3000\nanon 1000\n");
  Write("sys/fs/cgroup/pod/cpu.max", "50000 100000\n");
  Write("sys/fs/cgroup/pod/app/memory.max", "max\n");
  Write("sys/fs/cgroup/pod/app/cpu.max", "max 100000\n");
  EXPECT_EQ(AvailableMemory(root_.path()), 4000);
  EXPECT_EQ(UsableCores(root_.path()), 1);
}

TEST_F(Host, SharedMemoryAndTheLimitThatThrottlesCount) {
  Write("proc/self/cgroup", "0::/app\n");
  Write("sys/fs/cgroup/app/memory.max", "9000\n");
  Write("sys/fs/cgroup/app/memory.high", "5000\n");
  Write("sys/fs/cgroup/app/memory.stat", "anon 1000\nfile 3500\nshmem 3000\n");
  EXPECT_EQ(AvailableMemory(root_.path()), 1000);
}

TEST_F(Host, LimitsApplyInCgroupV1) {
  Write("proc/self/cgroup", "5:memory:/app\n3:cpu,cpuacct:/app\n");
  Write("sys/fs/cgroup/memory/app/memory.limit_in_bytes", "7000\n");
  Write("sys/fs/cgroup/memory/app/memory.stat", "total_rss 500\n");
  Write("sys/fs/cgroup/cpu/app/cpu.cfs_quota_us", "100000\n");
  Write("sys/fs/cgroup/cpu/app/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(AvailableMemory(root_.path()), 6500);
  EXPECT_EQ(UsableCores(root_.path()), 1);
}

TEST_F(Host, HardwareThreadsOfOneCoreCountOnce) {
  for (unsigned cpu = 0; cpu < 1024; ++cpu) {
    Write("sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list",
          "0-1023\n");
  }
  EXPECT_EQ(UsableCores(root_.path()), 1);
}

}  // namespace
}  // namespace kimi::test
