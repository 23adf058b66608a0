#include "gpu/check.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <utility>

#include "cuda/device.h"
#include "cuda/nccl_comm.h"
#include "emulator/control.h"
#include "gpu/rig.h"

namespace kimi::gpu_check {
namespace {

constexpr int kFailuresShown = 12;

struct Entry {
  Check check;
  Runs runs;
};

std::vector<Entry>& Registry() {
  static std::vector<Entry> entries;
  return entries;
}

struct Progress {
  std::string name;
  std::vector<std::string> traces;
  std::string unwound;  // The traces that an exception has passed.
  int expectations = 0;
  int failures = 0;
  double margin = 0;
};
Progress progress;

bool Applies(Runs runs) {
  switch (runs) {
    case Runs::kAlways:
      return true;
    case Runs::kUnlessSmall:
      return CurrentSizes() != Sizes::kSmall;
    case Runs::kOnGpu:
      return CurrentSizes() == Sizes::kFull;
    case Runs::kInEmulator:
      return CurrentSizes() == Sizes::kEmulated;
    case Runs::kOnHopper: {
      const Result<cuda::Gpu> gpu = cuda::DescribeGpu(0);
      return gpu.ok() &&
             cuda::ChooseTier(*gpu, UsualOptions().kernels).value() == cuda::Tier::kHopper;
    }
    case Runs::kWithNccl:
      return (Emulated() || CurrentSizes() == Sizes::kFull) && cuda::LoadNccl().ok();
    case Runs::kWithRanks: {
      const Result<int> gpus = cuda::CountGpus();
      return gpus.ok() && *gpus > 1 && Applies(Runs::kWithNccl);
    }
  }
  return false;
}

// Reports a fault of the emulated GPU, and makes it usable for the next check.
void TakeFault() {
  const emulator::Control* control = emulator::FindControl();
  if (control == nullptr) return;
  if (const auto fault = control->LastFault()) {
    Expect(false, fault->message);
    control->ClearFault();
  }
}

}  // namespace

bool Register(std::string name, Runs runs, std::function<void()> body) {
  Registry().push_back({{std::move(name), std::move(body)}, runs});
  return true;
}

bool RegisterPrecisions(const std::string& name, Runs runs,
                        const std::function<void(Precision)>& body) {
  Register(name + "/exact", runs, [body] { body(Precision::kExact); });
  return Register(name + "/fast", runs, [body] { body(Precision::kFast); });
}

std::vector<Check> ApplicableChecks() {
  std::vector<Check> checks;
  for (const Entry& entry : Registry()) {
    if (Applies(entry.runs)) checks.push_back(entry.check);
  }
  std::ranges::sort(checks, {}, &Check::name);
  return checks;
}

bool Run(const Check& check) {
  progress = {.name = check.name};
  const auto start = std::chrono::steady_clock::now();
  try {
    check.body();
  } catch (const std::exception& error) {
    Expect(false, progress.unwound + error.what());
  }
  TakeFault();
  if (progress.expectations == 0) Expect(false, "nothing was checked");

  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  const bool passed = progress.failures == 0;
  std::printf("%-6s %-44s %6.2f s", passed ? "ok" : "FAILED", check.name.c_str(), elapsed.count());
  if (!passed) {
    std::printf("  %d of %d expectations", progress.failures, progress.expectations);
  } else if (progress.margin > 0) {
    std::printf("  %3.0f%% of tolerance", 100 * progress.margin);
  }
  std::printf("\n");
  return passed;
}

void Trace::Push(std::string text) { progress.traces.push_back(std::move(text) + ": "); }

Trace::~Trace() {
  if (std::uncaught_exceptions() > 0) progress.unwound.insert(0, progress.traces.back());
  progress.traces.pop_back();
}

bool Expect(bool holds, const std::string& otherwise) {
  ++progress.expectations;
  if (holds || ++progress.failures > kFailuresShown) return holds;
  std::string where = progress.name + ": ";
  for (const std::string& trace : progress.traces) where += trace;
  std::printf("  %s%s\n", where.c_str(), otherwise.c_str());
  return false;
}

void NoteMargin(double share) { progress.margin = std::max(progress.margin, share); }

}  // namespace kimi::gpu_check
