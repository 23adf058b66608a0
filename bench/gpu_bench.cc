// kimi-bench-gpu: the workloads of kimi-gpu-check under Google Benchmark. An iteration is one
// operation. In the emulator they shrink, and their times mean nothing.
#include <benchmark/benchmark.h>

#include <cstdio>
#include <memory>
#include <string>

#include "cuda/device.h"
#include "gpu/sizes.h"
#include "gpu/workloads.h"

namespace kimi::bench {
namespace {

using gpu_check::Round;
using gpu_check::Workload;

// Runs benchmarks. Each is called several times, so the latest one's memory is kept.
class Runner {
 public:
  void Run(benchmark::State& state, const Workload& workload) {
    try {
      Measure(state, Prepare(workload));
    } catch (const Error& error) {
      state.SkipWithError(error.what());
      failed_ = failed_ || error.code() != ErrorCode::kOutOfMemory;
    }
  }

  bool failed() const { return failed_; }

 private:
  Round& Prepare(const Workload& workload) {
    if (round_ == nullptr || name_ != workload.name) {
      round_.reset();
      round_ = workload.prepare();
      name_ = workload.name;
      round_->WarmUp();
    }
    return *round_;
  }

  static void Measure(benchmark::State& state, Round& round) {
    while (state.KeepRunningBatch(round.operations())) round.Run();
    constexpr auto kRate = benchmark::Counter::kIsIterationInvariantRate;
    state.counters["GB"] = {round.cost().bytes / 1e9, kRate};
    state.counters["TFLOP"] = {round.cost().flops / 1e12, kRate};
  }

  std::string name_;
  std::unique_ptr<Round> round_;
  bool failed_ = false;
};

int RunAll() {
  if (const Result<int> gpus = cuda::CountGpus(); !gpus.ok()) {
    std::fprintf(stderr, "skipped: %s\n", gpus.status().message().c_str());
    return 0;
  }
  benchmark::AddCustomContext("gpu", gpu_check::Emulated()
                                         ? "emulated, at tiny sizes: the times mean nothing"
                                         : cuda::DescribeGpu(0)->name);
  Runner runner;
  for (const Workload& workload : gpu_check::AllWorkloads()) {
    const auto run = [&runner, workload](benchmark::State& state) { runner.Run(state, workload); };
    benchmark::RegisterBenchmark(workload.name.c_str(), run)
        ->Unit(benchmark::kMicrosecond)
        ->UseRealTime();
  }
  benchmark::RunSpecifiedBenchmarks();
  return runner.failed() ? 1 : 0;
}

}  // namespace
}  // namespace kimi::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  return kimi::bench::RunAll();
}
