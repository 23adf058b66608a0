// The quantisers on one core, over rows of K2's width that are in its cache, as a writer's are.
#include "encoding/fitting/fitting.h"

#include <benchmark/benchmark.h>
#include <fmt/format.h>

#include <cmath>
#include <random>
#include <vector>

#include "cpu_flags.h"

namespace kimi::bench {
namespace {

constexpr Index kRows = 16;
constexpr Index kCols = 7168;
constexpr Index kCubicGroup = 512;

void FitRows(benchmark::State& state, InstructionSet set, Encoding encoding, bool weighted) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<float> values(kRows * kCols);
  std::vector<float> importance(kCols);
  for (float& value : values) value = 0.02F * normal(random);
  for (float& value : importance) value = std::exp(normal(random));
  const FitInput input{values.data(), kRows, kCols, weighted ? importance.data() : nullptr};

  std::vector<std::uint8_t> out(BytesOf<float>(kRows * kCols));
  std::vector<float> scales(kRows * kCols / kCubicGroup);
  std::vector<std::uint16_t> a(scales.size());
  std::vector<std::uint16_t> b(scales.size());
  for ([[maybe_unused]] auto iteration : state) {
    if (const int bits = CubicBits(encoding)) {
      FitCubic(set, input, {bits, kCubicGroup, out.data(), scales.data(), a.data(), b.data()});
    } else {
      benchmark::DoNotOptimize(Fit(set, encoding, input, out.data()));
    }
  }
  state.counters["weights"] = {kRows * kCols, benchmark::Counter::kIsIterationInvariantRate};
}

void Register(InstructionSet set) {
  for (int i = 0; i < kEncodingCount; ++i) {
    const auto encoding = static_cast<Encoding>(i);
    const int bits = CubicBits(encoding);
    if (!CanFit(encoding) && (bits < 2 || bits > 4)) continue;
    for (const bool weighted : {false, true}) {
      if (weighted && IsFloat(encoding)) continue;
      const std::string name =
          fmt::format("Fit/{}{}", InfoOf(encoding).name, weighted ? "/importance" : "");
      benchmark::RegisterBenchmark(name.c_str(), FitRows, set, encoding, weighted)
          ->Unit(benchmark::kMicrosecond);
    }
  }
}

}  // namespace
}  // namespace kimi::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  kimi::CpuOptions options = kimi::bench::DefaultCpuOptions();
  for (int i = 1; i < argc; ++i) {
    const std::string flag = argv[i];
    if (flag.starts_with("--isa=") && kimi::bench::ParseCpuFlag(flag, options)) continue;
    fmt::print(stderr,
               "cannot use {}; beside --benchmark_*, there is --isa=NAME, for a set that the "
               "processor has\n",
               flag);
    return 2;
  }
  kimi::bench::Register(options.instruction_set);
  benchmark::RunSpecifiedBenchmarks();
}
