// Planning a model that is split. Each rank is planned by itself, for its portion and its part of a
// machine; then all take the smallest of the sizes that they must have in common.
#pragma once

#include <absl/functional/function_ref.h>

#include <span>
#include <vector>

#include "engine/planning/machine.h"
#include "engine/planning/plan.h"
#include "kimi/model.h"

namespace kimi {

// Where a rank is, among the others on its machine.
struct Seat {
  int rank;
  int place_on_machine;
  int on_machine;  // These count the rank itself.
  int in_process;
  int on_cores;  // That may run on the same cores.
};

// What one rank's plan means to the others.
struct Terms {
  Placement placement;
  bool fits;
  bool limits_snapshots;
  bool sees;
  InstructionSet instruction_set;
  std::uint64_t gpu_kind;
  Index step_tokens;
  Index running_sessions;
  Index context;
  Index longest_context;
  Index cache_pages;
  Index checkpoints;
  Index spare_snapshots;
};

// Given the terms of the ranks that are planned here, or why there are none, gives those of all.
using TermsExchange =
    absl::FunctionRef<Result<std::vector<Terms>>(const Result<std::vector<Terms>>&)>;

struct RankPlans {
  static constexpr int kMisfit = 5;

  Split split;
  std::vector<Plan> plans;         // Of the ranks that were planned here.
  bool experts_elsewhere = false;  // On any rank at all, than with its other weights.
  int slowness = 0;  // Of the worst placement on any: from 0, for all in VRAM, to kMisfit.

  // The first that does not fit, or null.
  const Plan* Misfit() const;
};

Result<RankPlans> PlanRanks(const Checkpoint& checkpoint, const Split& split,
                            const ModelOptions& options, const Machine& machine,
                            std::span<const Seat> seats, TermsExchange exchange);

// All of them, dealt in order to `machines` alike. Each has one process, unless the options name a
// world, whose ranks are processes.
Result<RankPlans> PlanRanks(const Checkpoint& checkpoint, const Split& split,
                            const ModelOptions& options, const Machine& machine, int machines = 1);

}  // namespace kimi
