// What the machine allows: memory for decoding, int8 arithmetic for prefill, and bf16 for pictures.
#include <cstring>

#include "base/thread_pool.h"
#include "harness.h"

namespace kimi::bench {
namespace {

// Each thread reads one prefetched stream.
void ReadMemory(benchmark::State& state) {
  constexpr Index kBytes = Index{2} << 30;
  constexpr Index kAhead = 8192;
  const auto pool = ThreadPool::Create(Options().threads).value();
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

// Twelve independent steps of a dot product, on registers alone. Returns their multiply-adds, or 0
// for an instruction set that has no such step.
#define KIMI_TWELVE(step) ".irp r,0,1,2,3,4,5,6,7,8,9,10,11\n" step "\n.endr"
inline __attribute__((always_inline)) Index DotSteps([[maybe_unused]] InstructionSet set) {
#if defined(__x86_64__)
#define KIMI_CLOBBERS                                                                      \
  "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", \
      "xmm11", "xmm13"
  if (set == InstructionSet::kAvx2) {
    asm volatile(
        KIMI_TWELVE("vpmaddubsw %%ymm14,%%ymm15,%%ymm13; vpaddw %%ymm13,%%ymm\\r,%%ymm\\r")::
            : KIMI_CLOBBERS);
    return 12 * 32;
  }
  if (set != InstructionSet::kGeneric) {
    asm volatile(KIMI_TWELVE("vpdpbusd %%zmm14,%%zmm15,%%zmm\\r")::: KIMI_CLOBBERS);
    return 12 * 64;
  }
#elif defined(__aarch64__)
  if (set == InstructionSet::kNeon) {
    asm volatile(".arch armv8.2-a+dotprod\n" KIMI_TWELVE("sdot v\\r\\().4s, v14.16b, v15.16b")::
                     : "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11");
    return 12 * 16;
  }
#endif
  return 0;
}

// Sixteen, since this one has a longer latency.
inline __attribute__((always_inline)) Index Bf16Steps([[maybe_unused]] InstructionSet set) {
#if defined(__x86_64__)
  if (set == InstructionSet::kAvx512Bf16) {
    asm volatile(
        ".irp r,0,1,2,3,4,5,6,7,8,9,10,11,16,17,18,19\nvdpbf16ps %%zmm14,%%zmm15,%%zmm\\r\n.endr" ::
            : KIMI_CLOBBERS);
    return 16 * 32;
  }
#endif
  return 0;
}

template <Index (*kSteps)(InstructionSet)>
void Multiply(benchmark::State& state) {
  constexpr Index kRepeats = 10'000'000;
  const InstructionSet set = Options().instruction_set;
  if (kSteps(set) == 0) return state.SkipWithError("this instruction set has no such dot product");
  const auto pool = ThreadPool::Create(Options().threads).value();
  while (state.KeepRunning()) {
    pool->Run(pool->size(), [set](Index /*task*/, Index /*thread*/) {
      for (Index i = 0; i < kRepeats; ++i) kSteps(set);
    });
  }
  ReportRates(state, 0, kSteps(set) * kRepeats * pool->size());
}

}  // namespace

void RegisterLimits() {
  for (const auto& [name, function] :
       {std::pair("Limit/memory", &ReadMemory), std::pair("Limit/int8", &Multiply<DotSteps>),
        std::pair("Limit/bf16", &Multiply<Bf16Steps>)}) {
    benchmark::RegisterBenchmark(name, function)
        ->MinTime(2)
        ->Unit(benchmark::kMillisecond)
        ->UseRealTime();
  }
}

}  // namespace kimi::bench
