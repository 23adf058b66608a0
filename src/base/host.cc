#include "base/host.h"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace kimi {
namespace {

namespace fs = std::filesystem;

// The number at the start of a file. A cgroup file that sets no limit has "max" or -1 there.
std::optional<Index> ReadNumber(const fs::path& path) {
  Index value = 0;
  if (std::ifstream(path) >> value && value >= 0) return value;
  return std::nullopt;
}

// The number after the word `key`.
std::optional<Index> ReadField(const fs::path& path, std::string_view key) {
  std::ifstream file(path);
  Index value = 0;
  for (std::string word; file >> word;) {
    if (word == key && file >> value) return value;
  }
  return std::nullopt;
}

// The folders of the process's cgroup and of its ancestors, any of which may set a limit. Each line
// of /proc/self/cgroup is "id:controllers:path", with no controllers in version 2.
std::vector<fs::path> CgroupFolders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, names, path;
       getline(file, id, ':') && getline(file, names, ':') && getline(file, path);) {
    if (!names.empty() && ("," + names + ",").find("," + controller + ",") == std::string::npos) {
      continue;
    }
    // With no slash at the end: libstdc++ 12 frees twice if memory runs out in adding to one.
    folders.push_back(root / (names.empty() ? "sys/fs/cgroup" : "sys/fs/cgroup/" + controller));
    for (const fs::path& part : fs::path(path).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

// The cores' worth of time that a cgroup may use.
std::optional<Index> CpuQuota(const fs::path& cgroup) {
  Index quota = 0;
  Index period = 0;
  if (!(std::ifstream(cgroup / "cpu.max") >> quota >> period)) {
    quota = ReadNumber(cgroup / "cpu.cfs_quota_us").value_or(0);
    period = ReadNumber(cgroup / "cpu.cfs_period_us").value_or(0);
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return CeilDiv(quota, period);
}

// What is left below one of a cgroup's limits, beside the memory that the system cannot take back.
std::optional<Index> MemoryHeadroom(const fs::path& cgroup, const char* limit_file) {
  std::optional<Index> bytes = ReadNumber(cgroup / limit_file);
  if (!bytes) return std::nullopt;
  const bool version_1 = std::string_view(limit_file).ends_with("in_bytes");
  for (const char* field :
       version_1 ? std::array{"total_rss", "total_shmem"} : std::array{"anon", "shmem"}) {
    *bytes -= ReadField(cgroup / "memory.stat", field).value_or(0);
  }
  return bytes;
}

Index AllowedCores(const fs::path& root) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return sysconf(_SC_NPROCESSORS_ONLN);
  std::set<Index> cores;  // Each is named by its first hardware thread.
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    const auto list =
        fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu);
    cores.insert(ReadNumber(root / list).value_or(cpu));
  }
  return std::ssize(cores);
}

}  // namespace

Index UsableCores(const fs::path& root) {
  Index cores = AllowedCores(root);
  for (const fs::path& cgroup : CgroupFolders(root, "cpu")) {
    cores = std::min(cores, CpuQuota(cgroup).value_or(cores));
  }
  return std::max<Index>(cores, 1);
}

Index AvailableMemory(const fs::path& root) {
  const auto kibibytes = ReadField(root / "proc/meminfo", "MemAvailable:");
  Index bytes = kibibytes ? *kibibytes * 1024 : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const fs::path& cgroup : CgroupFolders(root, "memory")) {
    for (const char* limit : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
      bytes = std::min(bytes, MemoryHeadroom(cgroup, limit).value_or(bytes));
    }
  }
  return std::max<Index>(bytes, 0);
}

}  // namespace kimi
