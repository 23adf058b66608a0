// Planning a model that is split. Each rank is planned by itself, for its portion and its part of a
// machine; then all take the smallest of the sizes that they must have in common.
#pragma once

#include <absl/functional/function_ref.h>

#include <optional>
#include <span>
#include <vector>

#include "engine/planning/machine.h"
#include "engine/planning/plan.h"
#include "kimi/model.h"

namespace kimi {

// Checks the options that split a model, and gives their split; or none, if they leave it open.
Result<std::optional<Split>> RequestedSplit(const Checkpoint& checkpoint,
                                            const ModelOptions& options);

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
  bool on_gpu;
  bool experts_elsewhere;  // Than with its other weights.
  bool limits_snapshots;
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
  Split split;
  std::vector<Plan> plans;         // Of the ranks that were planned here.
  bool experts_elsewhere = false;  // On any rank at all.

  // The first that does not fit, or null.
  const Plan* Misfit() const;
};

Result<RankPlans> PlanRanks(const Checkpoint& checkpoint, const Split& split,
                            const ModelOptions& options, const Machine& machine,
                            std::span<const Seat> seats, TermsExchange exchange);

// All of them, dealt in order to `machines` alike, each with one process.
Result<RankPlans> PlanRanks(const Checkpoint& checkpoint, const Split& split,
                            const ModelOptions& options, const Machine& machine, int machines = 1);

// For options that request no split: the plans for one that puts the whole model in the GPUs, if
// there are several and none of them could hold it alone.
std::optional<RankPlans> PlanForAllGpus(const Checkpoint& checkpoint, const ModelOptions& options,
                                        const Machine& machine, int machines = 1);

}  // namespace kimi
