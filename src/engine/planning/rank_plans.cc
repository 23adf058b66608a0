#include "engine/planning/rank_plans.h"

#include <algorithm>

#include "base/checksum.h"
#include "base/errors.h"
#include "engine/planning/accounting.h"
#include "engine/planning/fitting.h"
#include "engine/planning/planner.h"
#include "engine/planning/settings.h"
#include "engine/snapshots.h"

namespace kimi {
namespace {

ModelOptions OnCpu(ModelOptions options) {
  options.device = Device::kCpu;
  options.gpu.reset();
  options.gpu_experts.reset();
  options.gpu_memory_limit = options.stream_tokens = 0;
  return options;
}

// Gives a rank its GPU, if there is one for each on the machine.
Status TakeGpu(const Machine& machine, const Seat& seat, ModelOptions& options, std::string& note) {
  if (!WantsGpu(options) || (options.gpu && seat.in_process == 1)) return {};
  const std::vector<GpuOffer> gpus =
      machine.UsableGpus(static_cast<Index>(options.gpu.value_or(0)));
  if (gpus.empty()) return {};  // The planner says why.

  // A launcher may show each process only its own.
  const bool shown_one = seat.in_process == 1 && gpus.size() == 1 && NeedsGpu(options);
  if (std::ssize(gpus) >= seat.on_machine || shown_one) {
    options.gpu = gpus[seat.place_on_machine % gpus.size()].index;
    return {};
  }
  const std::string reason =
      fmt::format("{} ranks on this machine need a GPU each, but it has {} to use", seat.on_machine,
                  gpus.size());
  if (NeedsGpu(options)) return InvalidArgument("{}", reason);
  note = fmt::format("No GPU is used: {}.", reason);
  if (seat.in_process == 1 && gpus.size() == 1)
    note += " If each process sees a different one, choose the device cuda.";
  options = OnCpu(std::move(options));
  return {};
}

Result<Plan> PlanSeat(const ModelSpec& whole, ModelSizes sizes, ModelOptions options,
                      Machine machine, const Seat& seat) {
  // A process with a limit has said what its share is. It may have a cgroup to itself.
  machine.memory_bytes /= options.memory_limit > 0 ? seat.in_process : seat.on_machine;
  machine.cores = std::max<Index>(machine.cores / seat.on_cores, 1);
  if (options.memory_limit > 0)
    options.memory_limit = std::max<std::uint64_t>(options.memory_limit / seat.in_process, 1);
  if (options.threads > 0)
    options.threads = std::max<std::size_t>(options.threads / seat.in_process, 1);
  // The largest matrices, the embedding and the head, pass through one mapping for all of a stage's
  // ranks in a process.
  const int mapping_with = std::min(seat.in_process, sizes.share.grid.width);
  sizes.largest_matrix =
      std::min(sizes.largest_matrix, CeilDiv(2 * sizes.largest_matrix, mapping_with));
  if (options.checkpoint_bytes > 0) {
    const std::uint64_t checkpoints = options.checkpoint_bytes / SnapshotPool::SnapshotBytes(whole);
    options.checkpoint_bytes =
        std::max<std::uint64_t>(checkpoints * SnapshotPool::SnapshotBytes(sizes.spec), 1);
  }
  std::string note;
  KIMI_RETURN_IF_ERROR(TakeGpu(machine, seat, options, note));
  if (sizes.share.cuts_experts() && sizes.experts > 0 && options.experts == ExpertPlace::kCpu &&
      options.device == Device::kAuto && !NeedsGpu(options)) {
    if (options.gpu) {
      note =
          "No GPU is used: only whole experts can be on the CPU beside one. Add expert_parallel.";
    }
    options = OnCpu(std::move(options));
  }
  KIMI_ASSIGN_OR_RETURN(Plan plan, ChoosePlan(sizes, options, machine));
  if (sizes.share.whole_experts && options.tensor_parallel > 1 && !options.expert_parallel) {
    plan.notes.emplace_back(
        "Each rank has some whole experts, as with expert_parallel, since they cannot be cut for "
        "this split and placement.");
  }
  if (!note.empty()) plan.device_note = std::move(note);
  if (!plan.fits)
    plan.shortage =
        fmt::format("on rank {} of {}, {}", seat.rank, sizes.share.grid.size(), plan.shortage);
  return plan;
}

Terms TermsOf(const Plan& plan) {
  Checksum name;
  name.Add(std::as_bytes(std::span(plan.gpu_name)));
  return {.placement = plan,
          .fits = plan.fits,
          .limits_snapshots = plan.limits_snapshots,
          .sees = plan.vision.ok(),
          .instruction_set = plan.instruction_set,
          .gpu_kind = name.Finish()[0],
          .step_tokens = plan.step_tokens,
          .running_sessions = plan.running_sessions,
          .context = plan.context,
          .longest_context = plan.longest_context,
          .cache_pages = plan.cache_pages,
          .checkpoints = plan.checkpoints,
          .spare_snapshots = plan.limits_snapshots ? plan.spare_snapshots : kNoLimit};
}

bool OnGpu(const Terms& terms) { return terms.placement.on_gpu(); }

// In the planner's order of placements, and last those that do not fit.
int SlownessOf(const Terms& terms) {
  const Placement& placement = terms.placement;
  if (!terms.fits) return RankPlans::kMisfit;
  if (placement.experts == ExpertPlace::kGpu) return 0;
  return (placement.on_disk() || placement.paged ? 3 : 1) + (placement.on_gpu() ? 0 : 1);
}

void NoteOtherPlaces(std::span<const Terms> all, Plan& plan) {
  for (const ExpertPlace place : {ExpertPlace::kCpu, ExpertPlace::kDisk}) {
    const auto ranks =
        std::ranges::count(all, place, [](const Terms& terms) { return terms.placement.experts; });
    if (place <= plan.experts || ranks == 0) continue;
    plan.notes.push_back(fmt::format(
        "On {} of the {} ranks, the experts are {}, for want of memory.", ranks, all.size(),
        place == ExpertPlace::kDisk ? "read from disk" : "computed by the CPU"));
  }
}

// Other kernels round otherwise, and then the routers of a stage would choose differently.
Status CheckAlike(const Split& split, std::span<const Terms> all) {
  for (int rank = 0; rank < split.ranks(); ++rank) {
    const int first = rank - rank % split.width;
    if (OnGpu(all[rank]) && all[rank].gpu_kind != all[first].gpu_kind) {
      return Unsupported(
          "ranks {} and {} have different kinds of GPU; put those in different stages of a "
          "pipeline",
          first, rank);
    }
    if (!OnGpu(all[rank]) && all[rank].instruction_set != all[first].instruction_set) {
      return Unsupported(
          "ranks {} and {} have different instruction sets; choose one that both processors have",
          first, rank);
    }
  }
  return {};
}

// Smaller sizes always fit where the larger did.
Status Adopt(std::span<const Terms> all, const ModelOptions& options, Plan& plan) {
  if (!plan.fits) return {};
  for (const std::string& note : NotesOnSizes(options, plan)) std::erase(plan.notes, note);
  const auto least = [&](Index Terms::*size) { return std::ranges::min(all, {}, size).*size; };
  plan.step_tokens = least(&Terms::step_tokens);
  plan.running_sessions = least(&Terms::running_sessions);
  plan.context = least(&Terms::context);
  plan.longest_context = least(&Terms::longest_context);
  plan.cache_pages = least(&Terms::cache_pages);
  plan.checkpoints = least(&Terms::checkpoints);
  plan.limits_snapshots = std::ranges::any_of(all, &Terms::limits_snapshots);
  if (plan.limits_snapshots) plan.spare_snapshots = least(&Terms::spare_snapshots);
  if (plan.vision.ok() && !std::ranges::all_of(all, &Terms::sees)) DropTower(plan);
  FitToSnapshots(plan);
  std::ranges::move(NotesOnSizes(options, plan), std::back_inserter(plan.notes));
  NoteOtherPlaces(all, plan);
  KIMI_ASSIGN_OR_RETURN(plan.ledger, Account(plan));
  return {};
}

}  // namespace

const Plan* RankPlans::Misfit() const {
  const auto found = std::ranges::find(plans, false, &Plan::fits);
  return found == plans.end() ? nullptr : &*found;
}

Result<RankPlans> PlanRanks(const Checkpoint& checkpoint, const Split& split,
                            const ModelOptions& options, const Machine& machine,
                            std::span<const Seat> seats, TermsExchange exchange) {
  std::vector<ModelSizes> sizes;
  for (const Seat& seat : seats) {
    sizes.push_back(MeasureModel(checkpoint, CutPortion(checkpoint, split, seat.rank)));
  }
  RankPlans ranks{split};
  const auto plan_all = [&](const ModelOptions& with) -> Result<std::vector<Terms>> {
    ranks.plans.clear();
    std::vector<Terms> terms;
    for (std::size_t i = 0; i < seats.size(); ++i) {
      KIMI_ASSIGN_OR_RETURN(Plan plan,
                            PlanSeat(checkpoint.spec, sizes[i], with, machine, seats[i]));
      terms.push_back(TermsOf(ranks.plans.emplace_back(std::move(plan))));
    }
    return terms;
  };
  KIMI_ASSIGN_OR_RETURN(std::vector<Terms> all, exchange(plan_all(options)));

  // NCCL joins only GPUs.
  const auto on_cpu = std::ranges::find_if_not(all, OnGpu);
  if (on_cpu != all.end() && std::ranges::any_of(all, OnGpu)) {
    const Index lacking = on_cpu - all.begin();
    KIMI_ASSIGN_OR_RETURN(all, exchange(plan_all(OnCpu(options))));
    for (Plan& plan : ranks.plans) {
      plan.device_note = fmt::format("No GPU is used: rank {} has none that will do.", lacking);
    }
  }
  KIMI_RETURN_IF_ERROR(CheckAlike(split, all));
  for (Plan& plan : ranks.plans) KIMI_RETURN_IF_ERROR(Adopt(all, options, plan));
  for (const Terms& terms : all) {
    ranks.experts_elsewhere |= terms.placement.hybrid() || terms.placement.on_disk();
    ranks.slowness = std::max(ranks.slowness, SlownessOf(terms));
  }
  return ranks;
}

Result<RankPlans> PlanRanks(const Checkpoint& checkpoint, const Split& split,
                            const ModelOptions& options, const Machine& machine, int machines) {
  if (split.ranks() % machines != 0) {
    return InvalidArgument("{} machines cannot share {} ranks equally", machines, split.ranks());
  }
  const int each = split.ranks() / machines;
  const int in_process = options.world.size > 1 ? 1 : each;
  std::vector<Seat> seats(split.ranks());
  for (int rank = 0; rank < split.ranks(); ++rank) {
    seats[rank] = {.rank = rank,
                   .place_on_machine = rank % each,
                   .on_machine = each,
                   .in_process = in_process,
                   .on_cores = each};
  }
  return PlanRanks(checkpoint, split, options, machine, seats,
                   [](const auto& terms) { return terms; });
}

}  // namespace kimi
