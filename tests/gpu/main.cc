// kimi-gpu-check: compares the CUDA backend's operations with their references, and times them.
#include <cstdio>
#include <exception>
#include <fstream>
#include <regex>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "cuda/device.h"
#include "cuda/nccl_comm.h"
#include "emulator/control.h"
#include "gpu/check.h"
#include "gpu/sweep.h"
#include "gpu/timings.h"

namespace kimi::gpu_check {
namespace {

constexpr const char* kUsage = R"(usage: kimi-gpu-check [OPTION]...
Runs the checks and then the timings on the first GPU; the checks of ranks use up to eight.
Exits with 1 if anything fails.

  --checks         only the checks
  --timings        only the timings, which mean something only on a real GPU
  --sweep          only time each candidate of the knobs in cuda/tuning.h, and print the best
  --set KNOB=N     use this value of a knob
  --portable       use the portable kernels on any card
  --filter REGEX   only those whose name has a match
  --shard I/N      only every Nth check, from the Ith (1 to N)
  --small          small sizes, for compute-sanitizer
  --list           print the names and run nothing
  --launches FILE  in the emulator, write how often each of the backend's kernels was launched
)";

struct Options {
  bool checks = false;
  bool timings = false;
  bool sweep = false;
  bool list = false;
  bool help = false;
  std::regex filter{""};
  int shard = 1;
  int shards = 1;
  std::string launches;
};

void ParseShard(const std::string& text, Options& options) {
  std::smatch match;
  if (std::regex_match(text, match, std::regex(R"(([1-9]\d{0,3})/([1-9]\d{0,3}))"))) {
    options.shard = std::stoi(match[1]);
    options.shards = std::stoi(match[2]);
    if (options.shard <= options.shards) return;
  }
  throw std::invalid_argument("--shard takes I/N with I from 1 to N, not " + text);
}

Options Parse(std::span<char*> words) {
  Options options;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string word = words[i];
    const auto value = [&]() -> std::string {
      if (++i == words.size()) throw std::invalid_argument(word + " needs a value");
      return words[i];
    };
    if (word == "--checks") {
      options.checks = true;
    } else if (word == "--timings") {
      options.timings = true;
    } else if (word == "--sweep") {
      options.sweep = true;
    } else if (word == "--set") {
      SetKnob(value(), UsualOptions().tuning);
    } else if (word == "--portable") {
      UsualOptions().kernels = GpuKernels::kPortable;
    } else if (word == "--filter") {
      options.filter = std::regex(value());
    } else if (word == "--shard") {
      ParseShard(value(), options);
    } else if (word == "--small") {
      UseSmallSizes();
    } else if (word == "--list") {
      options.list = true;
    } else if (word == "--launches") {
      options.launches = value();
      if (!Emulated()) throw std::invalid_argument("--launches works only under kimi-emulate");
    } else if (word == "--help") {
      options.help = true;
    } else {
      throw std::invalid_argument("unknown option " + word);
    }
  }
  if (!options.checks && !options.timings && !options.sweep) {
    options.checks = true;
    options.timings = !Emulated() && CurrentSizes() == Sizes::kFull;
  }
  return options;
}

std::vector<Check> SelectChecks(const Options& options) {
  if (!options.checks) return {};
  std::vector<Check> selected;
  int matches = 0;
  for (const Check& check : ApplicableChecks()) {
    if (!std::regex_search(check.name, options.filter)) continue;
    if (matches++ % options.shards == options.shard - 1) selected.push_back(check);
  }
  return selected;
}

std::vector<Knob> SelectKnobs(const Options& options) {
  if (!options.sweep) return {};
  std::vector<Knob> selected = Knobs();
  std::erase_if(selected,
                [&](const Knob& knob) { return !std::regex_search(knob.name, options.filter); });
  return selected;
}

void WriteLaunches(const std::string& path) {
  const emulator::Control& control = *emulator::FindControl();
  emulator::Statistics statistics = control.GetStatistics();
  std::ofstream file(path);
  for (const std::string& kernel : control.DecodeAll().kernels) {
    file << statistics.kernels[kernel] << ' ' << kernel << '\n';
  }
  if (!file.flush()) throw std::runtime_error("cannot write " + path);
}

bool RunChecks(const std::vector<Check>& checks, const cuda::Gpu& gpu) {
  if (const Status nccl = cuda::LoadNccl(); !nccl.ok()) {
    std::printf("skipping the checks of NCCL: %s\n", nccl.message().c_str());
  }
  std::size_t passed = 0;
  for (const Check& check : checks) passed += Run(check) ? 1 : 0;
  std::printf("%zu of %zu checks passed %s %s (sm_%d)\n", passed, checks.size(),
              Emulated() ? "in emulation of" : "on", gpu.name.c_str(), gpu.capability);
  return passed == checks.size();
}

int Main(const Options& options) {
  const std::vector<Check> checks = SelectChecks(options);
  const std::vector<Workload> workloads =
      options.timings ? WorkloadsMatching(options.filter) : std::vector<Workload>();
  const std::vector<Knob> knobs = SelectKnobs(options);
  if (checks.empty() && workloads.empty() && knobs.empty())
    throw std::runtime_error("nothing matches");
  if (options.list) {
    for (const Check& check : checks) std::puts(check.name.c_str());
    for (const Workload& workload : workloads) std::puts(workload.name.c_str());
    for (const Knob& knob : knobs) std::puts(knob.name.c_str());
    return 0;
  }
  if (const Result<int> gpus = cuda::CountGpus(); !gpus.ok()) {
    throw std::runtime_error("needs an NVIDIA GPU, but " + gpus.status().message());
  }
  const cuda::Gpu gpu = cuda::DescribeGpu(0).value();
  const bool passed = checks.empty() || RunChecks(checks, gpu);
  if (!options.launches.empty()) WriteLaunches(options.launches);
  if (!knobs.empty()) Sweep(knobs, gpu);
  const bool timed = workloads.empty() || PrintTimings(workloads, gpu);
  return passed && timed ? 0 : 1;
}

}  // namespace
}  // namespace kimi::gpu_check

int main(int argc, char** argv) {
  namespace check = kimi::gpu_check;
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  check::Options options;
  try {
    options = check::Parse({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "kimi-gpu-check: %s\n%s", error.what(), check::kUsage);
    return 2;
  }
  if (options.help) {
    std::fputs(check::kUsage, stdout);
    return 0;
  }
  try {
    return check::Main(options);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "kimi-gpu-check: %s\n", error.what());
    return 1;
  }
}
