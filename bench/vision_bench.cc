// Times MoonViT and its projector on the CPU backend, at true sizes and with random weights.
// Prints a line of JSON for each grid.
#include <fmt/core.h>

#include <chrono>
#include <cstdio>
#include <ctime>
#include <fstream>
#include <sstream>
#include <string>

#include "backend/random_tower.h"
#include "cpu_flags.h"
#include "model/moonvit.h"

namespace kimi::bench {
namespace {

struct Settings {
  CpuOptions cpu = DefaultCpuOptions();
  test::TowerStyle style{.blocks = 27, .misalignment = 0};
  std::vector<GridShape> grids;
};

bool ParseFlag(const std::string& flag, Settings& settings) {
  if (flag == "--k3") return settings.style.k3 = true;
  if (flag.starts_with("--blocks=")) return (settings.style.blocks = FlagNumber(flag)) > 0;
  for (const Encoding encoding : {Encoding::kBf16, Encoding::kF16, Encoding::kQ8_0}) {
    if (flag != fmt::format("--weights={}", InfoOf(encoding).name)) continue;
    settings.style.encoding = encoding;
    return true;
  }
  if (flag.starts_with("--")) return ParseCpuFlag(flag, settings.cpu);
  GridShape& grid = settings.grids.emplace_back();
  char by = 0;
  std::istringstream text(flag);
  return text >> grid.frames >> by >> grid.rows >> by >> grid.cols && grid.frames > 0 &&
         grid.rows > 0 && grid.cols > 0 && grid.rows % kMergeSide + grid.cols % kMergeSide == 0;
}

VisionSpec TrueSpec(bool k3) {
  return {.width = k3 ? 1024 : 1152,
          .heads = k3 ? 12 : 16,
          .head_dim = k3 ? 128 : 72,
          .mlp_width = k3 ? 4096 : 4304,
          .output_width = 7168,
          .patch_size = 14,
          .mean = {0.5F, 0.5F, 0.5F},
          .deviation = {0.5F, 0.5F, 0.5F},
          .table_rows = 64,
          .table_cols = 64,
          .interpolation = k3 ? Interpolation::kBilinear : Interpolation::kBicubic};
}

Index MultiplyAdds(const VisionWork& work, Index blocks) {
  const VisionSpec& spec = work.spec;
  const Index patches = work.grid.patches();
  const Index block = spec.width * (4 * spec.attention_width() + 2 * spec.mlp_width) +
                      2 * spec.attention_width() * patches;
  return patches * (spec.patch_values() * spec.width + blocks * block) +
         work.grid.tokens() * spec.merged_width() * (spec.merged_width() + spec.output_width);
}

Index ResidentBytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmRSS:";) continue;
  Index kilobytes = 0;
  status >> kilobytes;
  return kilobytes << 10;
}

void Measure(const Settings& settings, const VisionWeights& weights, const VisionWork& work) {
  test::Random random;
  const auto backend = CreateCpuBackend(settings.cpu).value();
  const auto pixels = test::RandomPixels(random, work.spec, work.grid);
  std::vector<float> out(work.grid.tokens() * work.spec.output_width);

  const Index resident = ResidentBytes();
  const std::clock_t cpu_start = std::clock();
  const auto start = std::chrono::steady_clock::now();
  MoonVit tower = MoonVit::Begin(*backend, weights, work, pixels.data()).value();
  while (!tower.done()) tower.Advance(out.data()).Check();
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  const double cpu_seconds = static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC;

  // The tower frees nothing before its end, so this is the peak.
  const Index used = ResidentBytes() - resident;
  const Index planned = MoonVit::ReservedBytes(work).value() +
                        cpu::VisionBytes(work, settings.cpu.precision, settings.cpu.threads);
  const auto gmac = static_cast<double>(MultiplyAdds(work, settings.style.blocks)) / 1e9;
  fmt::print(R"({{"patches": {}, "seconds": {:.3f}, "cpu_seconds": {:.3f}, "gmac": {:.1f}, )"
             R"("tflop_per_second": {:.3f}, "peak_mib": {}, "planned_mib": {}}})"
             "\n",
             work.grid.patches(), time.count(), cpu_seconds, gmac, gmac / 500 / time.count(),
             used >> 20, planned >> 20);
  std::fflush(stdout);
}

}  // namespace
}  // namespace kimi::bench

int main(int argc, char** argv) {
  kimi::bench::Settings settings;
  for (int i = 1; i < argc; ++i) {
    if (kimi::bench::ParseFlag(argv[i], settings)) continue;
    fmt::print(stderr,
               "cannot use {}; give grids as FRAMESxROWSxCOLUMNS, with even rows and columns; the "
               "flags are --k3, --blocks=N, --weights=BF16|F16|Q8_0, {}\n",
               argv[i], kimi::bench::kCpuFlags);
    return 2;
  }
  if (settings.grids.empty()) settings.grids.push_back({1, 56, 74});  // 1024 x 768 pixels.

  kimi::test::Random random;
  const kimi::VisionSpec spec = kimi::bench::TrueSpec(settings.style.k3);
  const kimi::test::RandomTower tower(random, spec, settings.style);
  for (const kimi::GridShape& grid : settings.grids) {
    kimi::bench::Measure(settings, tower.weights(), {spec, grid, kimi::cpu::kVisionRows});
  }
}
