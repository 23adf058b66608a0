// The limit of decoding: how fast all threads read memory, each as one prefetched stream.
#include <cstring>

#include "base/thread_pool.h"
#include "harness.h"

namespace kimi::bench {
namespace {

void ReadMemory(benchmark::State& state) {
  constexpr Index kBytes = Index{2} << 30;
  constexpr Index kAhead = 8192;
  const auto pool = ThreadPool::Create(Threads()).value();
  const Buffer memory = AllocateHost(kBytes + kAhead, "the benchmark").value();
  std::memset(memory.as<void>(), 1, kBytes);
  const Index share = kBytes / pool->size() / 64 * 64;
  while (state.KeepRunning()) {
    pool->Run(pool->size(), [&](Index task, Index /*thread*/) {
      const char* start = memory.as<char>() + task * share;
      std::uint64_t sum = 0;
      for (Index line = 0; line < share; line += 64) {
        __builtin_prefetch(start + line + kAhead);
        sum += LoadUnaligned<std::uint64_t>(start + line);
      }
      benchmark::DoNotOptimize(sum);
    });
  }
  ReportRates(state, share * pool->size(), 0);
}

}  // namespace

void RegisterMemory() {
  benchmark::RegisterBenchmark("ReadMemory", ReadMemory)
      ->Unit(benchmark::kMillisecond)
      ->UseRealTime();
}

}  // namespace kimi::bench
