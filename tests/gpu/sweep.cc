#include "gpu/sweep.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <stdexcept>
#include <string>

#include "gpu/check.h"
#include "gpu/timings.h"

namespace kimi::gpu_check {
namespace {

// Prints each workload's time, and returns their geometric mean. One that the card has no room for
// is dropped.
double TimeAll(std::vector<Workload>& workloads) {
  double logs = 0;
  std::erase_if(workloads, [&](const Workload& workload) {
    try {
      const double seconds = TimeOperation(workload).seconds;
      std::printf("  %s %.1f", workload.name.c_str(), seconds * 1e6);
      logs += std::log(seconds);
      return false;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kOutOfMemory) throw;
      std::printf("  %s does not fit", workload.name.c_str());
      return true;
    }
  });
  std::printf("\n");
  return workloads.empty() ? 1 : std::exp(logs / static_cast<double>(workloads.size()));
}

// Leaves the knob at its best value. Returns a line that says so, if that is another.
std::string Turn(const Knob& knob) {
  std::vector<Workload> workloads = WorkloadsMatching(std::regex(knob.workloads));
  int& value = knob.field(UsualOptions().tuning);
  const int usual = value;
  std::printf("%s\n%7d*", knob.name.c_str(), usual);
  std::vector<Trial> trials = {{usual, TimeAll(workloads)}};
  for (const int candidate : knob.candidates) {
    if (candidate == usual || workloads.empty()) continue;
    value = candidate;
    std::printf("%7d ", value);
    std::vector<Workload> same = workloads;
    const double seconds = TimeAll(same);
    if (same.size() == workloads.size()) trials.push_back({candidate, seconds});
  }
  const Trial best = BestOf(trials);
  value = best.value;
  if (value == usual) return "";
  return Text("  --set ", knob.name, "=", value, "  (",
              std::lround(100 * (1 - best.seconds / trials.front().seconds)),
              "% less time than with ", usual, ")\n");
}

}  // namespace

Trial BestOf(std::span<const Trial> trials) {
  constexpr double kLeastGain = 0.01;
  const Trial fastest = std::ranges::min(trials, {}, &Trial::seconds);
  return fastest.seconds < trials.front().seconds * (1 - kLeastGain) ? fastest : trials.front();
}

void SetKnob(std::string_view assignment, cuda::Tuning& tuning) {
  const std::string_view name = assignment.substr(0, assignment.find('='));
  const auto knob = std::ranges::find(Knobs(), name, &Knob::name);
  if (knob == Knobs().end()) {
    throw std::invalid_argument(Text("there is no knob ", name, "; --sweep --list names them"));
  }
  std::string values;
  for (const int candidate : knob->candidates) {
    if (assignment == Text(name, "=", candidate)) {
      knob->field(tuning) = candidate;
      return;
    }
    values += Text(" ", candidate);
  }
  throw std::invalid_argument(Text(name, " takes one of", values));
}

void Sweep(const std::vector<Knob>& knobs, const cuda::Gpu& gpu) {
  const cuda::Tier tier = cuda::ChooseTier(gpu, UsualOptions().kernels).value();
  const auto applies = [&](const Knob& knob) { return knob.tier <= tier; };
  if (std::ranges::none_of(knobs, applies)) {
    throw std::runtime_error("these knobs are for the Hopper kernels, which are not in use");
  }
  std::printf("\nEach knob's candidates on the %s, in microseconds. * marks the present value.\n%s",
              gpu.name.c_str(), TimesCaveat());
  std::string changes;
  for (const Knob& knob : knobs) {
    if (applies(knob)) changes += Turn(knob);
  }
  std::printf("\n%s%s",
              changes.empty() ? "The present values are the best.\n"
                              : "The best values, where they differ from cuda/tuning.h:\n",
              changes.c_str());
}

}  // namespace kimi::gpu_check
