#include "base/numa.h"

#include <fmt/core.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <fstream>

namespace kimi {
namespace {

// The numbers in a file such as "0-3,8,10-11".
std::vector<int> ReadList(const std::filesystem::path& path) {
  std::vector<int> numbers;
  std::ifstream file(path);
  for (int first = 0; file >> first; file.ignore()) {
    int last = first;
    if (file.peek() == '-') file.ignore() >> last;
    for (int number = first; number <= std::min(last, CPU_SETSIZE - 1); ++number) {
      numbers.push_back(number);
    }
  }
  return numbers;
}

// Without `nodes`, only says in `status` where each page is.
bool MovePages(std::span<const std::uintptr_t> pages, const int* nodes, int* status) {
  constexpr int kUnlessShared = 2;  // MPOL_MF_MOVE
  return syscall(SYS_move_pages, 0, pages.size(), pages.data(), nodes, status, kUnlessShared) >= 0;
}

}  // namespace

std::vector<NumaNode> FindNumaNodes() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) != 0) return {};
  std::vector<int> allowed;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) allowed.push_back(cpu);
  }
  return FindNumaNodes("/", allowed);
}

std::vector<NumaNode> FindNumaNodes(const std::filesystem::path& root,
                                    std::span<const int> allowed) {
  const std::filesystem::path folder = root / "sys/devices/system/node";
  std::vector<NumaNode> nodes;
  std::size_t most = 0;
  for (const int id : ReadList(folder / "has_memory")) {
    std::vector<int> cpus = ReadList(folder / fmt::format("node{}/cpulist", id));
    std::erase_if(cpus, [&](int cpu) { return std::ranges::count(allowed, cpu) == 0; });
    most = std::max(most, cpus.size());
    if (!cpus.empty()) nodes.push_back({id, std::move(cpus)});
  }

  // All would wait for a node with few CPUs, and CPUs that have no memory would be left idle.
  std::size_t covered = 0;
  for (const NumaNode& node : nodes) {
    if (4 * node.cpus.size() < 3 * most) return {};
    covered += node.cpus.size();
  }
  if (nodes.size() < 2 || covered < allowed.size()) return {};
  return nodes;
}

void RunOnNode(const NumaNode& node) {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (const int cpu : node.cpus) CPU_SET(cpu, &mask);
  sched_setaffinity(0, sizeof(mask), &mask);
}

void MoveToNode(std::span<const std::uint8_t> bytes, const NumaNode& node) {
  constexpr std::size_t kBatch = 512;
  std::array<std::uintptr_t, kBatch> pages;
  std::array<int, kBatch> targets;
  std::array<int, kBatch> status;
  const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  const auto start = reinterpret_cast<std::uintptr_t>(bytes.data());
  pages[0] = (start + bytes.size() / 2) / page * page;
  if (!MovePages({pages.data(), 1}, nullptr, status.data()) || status[0] == node.id) return;

  targets.fill(node.id);
  for (std::uintptr_t next = (start + page - 1) / page * page; next < start + bytes.size();) {
    std::size_t count = 0;
    for (; count < kBatch && next < start + bytes.size(); next += page) pages[count++] = next;
    if (!MovePages({pages.data(), count}, targets.data(), status.data())) return;
  }
}

}  // namespace kimi
