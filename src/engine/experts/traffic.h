#pragma once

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
};

}  // namespace kimi
