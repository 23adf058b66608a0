#include "gpu/timings.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <functional>

#include "cuda/blas.h"
#include "gpu/replicas.h"

namespace kimi::gpu_check {
namespace {

constexpr int kSamples = 9;

struct Timing {
  double seconds;  // The median.
  double spread;   // Between the quartiles, as a share of that.
};

Timing Time(const std::function<void()>& run) {
  std::array<double, kSamples> samples{};
  for (double& sample : samples) {
    const auto start = std::chrono::steady_clock::now();
    run();
    sample = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(samples);
  const double median = samples[kSamples / 2];
  return {median, (samples[3 * kSamples / 4] - samples[kSamples / 4]) / median};
}

// What the card does in a second.
Cost MeasureCeilings(const cuda::Gpu& gpu) {
  constexpr Index kSide = 8192;
  constexpr Index kMatrix = kSide * kSide;
  constexpr Index kCopied = 8 * kMatrix;
  constexpr int kRepeats = 4;
  Rig rig(Precision::kFast, SpecFor(8, 8), 1);
  std::uint16_t* values = RandomDeviceBf16(rig, 2 * kCopied);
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
    return cuda::Activations{values + i * kMatrix, cuda::Element::kBf16, kSide};
  };
  const cuda::Gemm gemm{.weights = matrix(0),
                        .inputs = kSide,
                        .outputs = kSide,
                        .x = matrix(1),
                        .rows = kSide,
                        .out = matrix(2)};
  const Index bytes = BytesOf<std::uint16_t>(kCopied);
  return {.bytes = rate(2 * bytes, [&] { stream.Copy(values + kCopied, values, bytes); }),
          .flops = rate(2 * kSide * kMatrix, [&] { blas.Run(gemm); })};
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
  std::printf("%-30s %9s %7s %9s %7s %6s %8s\n", "workload", "us", "spread", "floor us", "ratio",
              "GB/s", "TFLOP/s");
}

void PrintRow(const Workload& workload, const Cost& ceilings) {
  const std::unique_ptr<Round> round = workload.prepare();
  round->WarmUp();
  const Timing timing = Time([&] { round->Run(); });
  const double seconds = timing.seconds / static_cast<double>(round->operations());
  const Cost& cost = round->cost();
  const double floor = std::max(cost.bytes / ceilings.bytes, cost.flops / ceilings.flops);
  std::printf("%-30s %9.1f %6.1f%% %9.1f %7.2f %6.0f %8.1f\n", workload.name.c_str(), seconds * 1e6,
              timing.spread * 100, floor * 1e6, seconds / floor, cost.bytes / seconds / 1e9,
              cost.flops / seconds / 1e12);
}

}  // namespace

bool PrintTimings(const std::vector<Workload>& workloads, const cuda::Gpu& gpu) {
  const Cost ceilings = MeasureCeilings(gpu);
  PrintHeading(gpu, ceilings);
  bool passed = true;
  for (const Workload& workload : workloads) {
    try {
      PrintRow(workload, ceilings);
    } catch (const Error& error) {
      const bool too_large = error.code() == ErrorCode::kOutOfMemory;
      std::printf("%-30s %s: %s\n", workload.name.c_str(), too_large ? "left out" : "FAILED",
                  error.what());
      passed = passed && too_large;
    }
  }
  return passed;
}

}  // namespace kimi::gpu_check
