#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace kimi {

// The part of ModelCounters that is about experts. Any thread may read it during a step.
struct ExpertTraffic {
  std::atomic<std::uint64_t> on_gpu = 0;
  std::atomic<std::uint64_t> streamed = 0;
  std::atomic<std::uint64_t> on_cpu = 0;
  std::atomic<std::uint64_t> read = 0;
  std::atomic<std::uint64_t> bytes_read = 0;

  // For handing the counts on to another rank.
  using Counts = std::array<std::uint64_t, 5>;
  Counts Take() {
    return {on_gpu.exchange(0), streamed.exchange(0), on_cpu.exchange(0), read.exchange(0),
            bytes_read.exchange(0)};
  }
  void Add(const Counts& counts) {
    auto count = counts.begin();
    for (auto* counter : {&on_gpu, &streamed, &on_cpu, &read, &bytes_read}) *counter += *count++;
  }
};

}  // namespace kimi
