#include "gpu/timings.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <functional>
#include <map>

#include "cuda/blas.h"
#include "gpu/replicas.h"
#include "gpu/sizes.h"

namespace kimi::gpu_check {
namespace {

constexpr int kSamples = 9;

// Microseconds on an H100. "Published" is the best of SGLang, vLLM, TensorRT-LLM and FlashKDA in
// the tables of NVIDIA's ai-dynamo/aiconfigurator (095f58a51). Those and the floors leave out some
// of what a workload includes; see kWorkloadNotes.
struct Goal {
  std::string_view workload;
  double floor;
  double published;
  double ours;
};
constexpr std::array<Goal, 6> kGoals = {{{"moe/INT4/tp8/1", 8.3, 31, 16},
                                         {"moe/INT4/tp8/8192", 913, 4060, 2000},
                                         {"moe/k3/MXFP4/tp8/1", 11.7, 70, 25},
                                         {"mla/decode/64_heads/64x8192", 201, 231, 225},
                                         {"mla/prefill/64_heads/1x8192", 1740, 2275, 2200},
                                         {"kda/12_heads/1x8192", 42, 602, 300}}};

Timing Time(const std::function<void()>& run) {
  std::vector<double> samples(Shrunk(kSamples, 1));
  for (double& sample : samples) {
    const auto start = std::chrono::steady_clock::now();
    run();
    sample = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(samples);
  const auto quartile = [&](std::size_t i) { return samples[i * samples.size() / 4]; };
  return {quartile(2), (quartile(3) - quartile(1)) / quartile(2)};
}

// What the card does in a second.
Cost MeasureCeilings(const cuda::Gpu& gpu) {
  const Index side = Shrunk(8192, 16);
  const Index area = side * side;
  const Index copied = 8 * area;
  constexpr int kRepeats = 4;
  Rig rig(Precision::kFast, SpecFor(8, 8), 1);
  std::uint16_t* values = RandomDeviceBf16(rig, 2 * copied);
  cuda::Stream stream = cuda::Stream::Create(gpu).value();
  cuda::Blas blas(stream);
  blas.Load().Check();
  const auto rate = [&](Index amount, const std::function<void()>& queue) {
    const auto run = [&] {
      for (int i = 0; i < kRepeats; ++i) queue();
      stream.Synchronize().Check();
    };
    run();
    return static_cast<double>(kRepeats * amount) / Time(run).seconds;
  };
  const auto matrix = [&](Index i) {
    return cuda::Activations{values + i * area, cuda::Element::kBf16, side};
  };
  const cuda::Gemm gemm{.weights = matrix(0),
                        .inputs = side,
                        .outputs = side,
                        .x = matrix(1),
                        .rows = side,
                        .out = matrix(2)};
  const Index bytes = BytesOf<std::uint16_t>(copied);
  return {.bytes = rate(2 * bytes, [&] { stream.Copy(values + copied, values, bytes); }),
          .flops = rate(2 * side * area, [&] { blas.Run(gemm); })};
}

void PrintHeading(const cuda::Gpu& gpu, const Cost& ceilings) {
  int driver = 0;
  cuda::ToStatus(cudaDriverGetVersion(&driver), "cannot query the driver").Check();
  std::printf(
      "\n%s (sm_%d, %d multiprocessors), driver for CUDA %d.%d\n"
      "Ceilings: %.0f GB/s (a 1 GiB copy, read plus written) and %.0f TFLOP/s (cuBLAS, 8192^3 "
      "bf16).\n"
      "Floor: the longer of bytes and flops at those rates. Reading alone can outrun a copy.\n"
      "Time: the host's clock around a round of operations on cold data and its Fence, over their\n"
      "number; the median of %d rounds, and the distance between their quartiles.\n\n%s\n",
      gpu.name.c_str(), gpu.capability, gpu.multiprocessors, driver / 1000, driver % 1000 / 10,
      ceilings.bytes / 1e9, ceilings.flops / 1e12, kSamples, kWorkloadNotes);
  std::printf("%s%-30s %9s %7s %9s %7s %6s %8s\n", TimesCaveat(), "workload", "us", "spread",
              "floor us", "ratio", "GB/s", "TFLOP/s");
}

double PrintRow(const Workload& workload, const Cost& ceilings) {
  const auto [seconds, spread, cost] = TimeOperation(workload);
  const double floor = std::max(cost.bytes / ceilings.bytes, cost.flops / ceilings.flops);
  std::printf("%-30s %9.1f %6.1f%% %9.1f %7.2f %6.0f %8.1f\n", workload.name.c_str(), seconds * 1e6,
              spread * 100, floor * 1e6, seconds / floor, cost.bytes / seconds / 1e9,
              cost.flops / seconds / 1e12);
  return seconds;
}

double TimePortable(const Workload& workload) {
  cuda::BackendOptions& options = UsualOptions();
  const GpuKernels before = std::exchange(options.kernels, GpuKernels::kPortable);
  const double seconds = TimeOperation(workload).seconds;
  options.kernels = before;
  return seconds;
}

void PrintGoals(const std::map<std::string_view, double>& seconds, const cuda::Gpu& gpu) {
  const bool hopper = cuda::ChooseTier(gpu, UsualOptions().kernels).value() == cuda::Tier::kHopper;
  bool first = true;
  for (const Goal& goal : kGoals) {
    const std::string name(goal.workload);
    const Workload workload = WorkloadsMatching(std::regex("^" + name + "$")).at(0);
    const auto measured = seconds.find(name);
    if (measured == seconds.end()) continue;
    if (std::exchange(first, false)) {
      std::printf("\nThe goals for an H100, in microseconds.\n%s%-30s %9s %9s %9s %9s %9s\n",
                  TimesCaveat(), "workload", "floor", "published", "goal", "measured", "portable");
    }
    std::printf("%-30s %9.1f %9.0f %9.0f %9.1f %9.1f\n", name.c_str(), goal.floor, goal.published,
                goal.ours, measured->second * 1e6,
                (hopper ? TimePortable(workload) : measured->second) * 1e6);
  }
}

}  // namespace

Timing TimeOperation(const Workload& workload) {
  const std::unique_ptr<Round> round = workload.prepare();
  round->WarmUp();
  const Timing timing = Time([&] { round->Run(); });
  return {timing.seconds / static_cast<double>(round->operations()), timing.spread, round->cost()};
}

const char* TimesCaveat() {
  return CurrentSizes() == Sizes::kFull ? "" : "These are tiny sizes: the times mean nothing.\n";
}

bool PrintTimings(const std::vector<Workload>& workloads, const cuda::Gpu& gpu) {
  const Cost ceilings = MeasureCeilings(gpu);
  PrintHeading(gpu, ceilings);
  bool passed = true;
  std::map<std::string_view, double> seconds;
  for (const Workload& workload : workloads) {
    try {
      seconds.emplace(workload.name, PrintRow(workload, ceilings));
    } catch (const Error& error) {
      const bool too_large = error.code() == ErrorCode::kOutOfMemory;
      std::printf("%-30s %s: %s\n", workload.name.c_str(), too_large ? "left out" : "FAILED",
                  error.what());
      passed = passed && too_large;
    }
  }
  PrintGoals(seconds, gpu);
  return passed;
}

}  // namespace kimi::gpu_check
