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

std::vector<GpuOffer> UsableGpus(const Machine& machine, Index first = 0) {
  Result<std::vector<GpuOffer>> found = machine.find_gpus();
  std::vector<GpuOffer> gpus = found.ok() ? *std::move(found) : std::vector<GpuOffer>();
  std::erase_if(gpus, [&](const GpuOffer& gpu) { return !gpu.usable.ok() || gpu.index < first; });
  return gpus;
}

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
      UsableGpus(machine, static_cast<Index>(options.gpu.value_or(0)));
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
  options = OnCpu(std::move(options));
  return {};
}

Result<Plan> PlanSeat(const ModelSpec& whole, const ModelSizes& sizes, ModelOptions options,
                      Machine machine, const Seat& seat) {
  machine.memory_bytes /= seat.on_machine;
  machine.cores = std::max<Index>(machine.cores / seat.on_cores, 1);
  if (options.memory_limit > 0)
    options.memory_limit = std::max<std::uint64_t>(options.memory_limit / seat.in_process, 1);
  if (options.threads > 0)
    options.threads = std::max<std::size_t>(options.threads / seat.in_process, 1);
  if (options.checkpoint_bytes > 0) {
    const std::uint64_t checkpoints = options.checkpoint_bytes / SnapshotPool::SnapshotBytes(whole);
    options.checkpoint_bytes =
        std::max<std::uint64_t>(checkpoints * SnapshotPool::SnapshotBytes(sizes.spec), 1);
  }
  std::string note;
  KIMI_RETURN_IF_ERROR(TakeGpu(machine, seat, options, note));
  if (sizes.share.cuts_experts() && sizes.experts > 0 && options.experts == ExpertPlace::kCpu &&
      options.device == Device::kAuto) {
    options = OnCpu(std::move(options));
  }
  KIMI_ASSIGN_OR_RETURN(Plan plan, ChoosePlan(sizes, options, machine));
  if (!note.empty()) plan.device_note = std::move(note);
  if (!plan.fits)
    plan.shortage =
        fmt::format("on rank {} of {}, {}", seat.rank, sizes.share.grid.size(), plan.shortage);
  return plan;
}

Terms TermsOf(const Plan& plan) {
  Checksum name;
  name.Add(std::as_bytes(std::span(plan.gpu_name)));
  return {plan.on_gpu(),         plan.hybrid() || plan.on_disk(),
          plan.limits_snapshots, plan.instruction_set,
          name.Finish()[0],      plan.step_tokens,
          plan.running_sessions, plan.context,
          plan.longest_context,  plan.cache_pages,
          plan.checkpoints,      plan.limits_snapshots ? plan.spare_snapshots : kNoLimit};
}

// Other kernels round otherwise, and then the routers of a stage would choose differently.
Status CheckAlike(const Split& split, std::span<const Terms> all) {
  for (int rank = 0; rank < split.ranks(); ++rank) {
    const int first = rank - rank % split.width;
    if (all[rank].on_gpu && all[rank].gpu_kind != all[first].gpu_kind) {
      return Unsupported(
          "ranks {} and {} have different kinds of GPU; put those in different stages of a "
          "pipeline",
          first, rank);
    }
    if (!all[rank].on_gpu && all[rank].instruction_set != all[first].instruction_set) {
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
  FitToSnapshots(plan);
  std::ranges::move(NotesOnSizes(options, plan), std::back_inserter(plan.notes));
  KIMI_ASSIGN_OR_RETURN(plan.ledger, Account(plan));
  return {};
}

Status CheckExpertsPlace(const ModelSpec& spec, const Split& split, const ModelOptions& options) {
  const bool elsewhere = options.experts == ExpertPlace::kDisk || options.gpu_experts ||
                         options.stream_tokens > 0 ||
                         (options.experts == ExpertPlace::kCpu && options.device == Device::kCuda);
  if (!elsewhere || split.width == 1 || split.whole_experts || spec.moe.experts == 0) return {};
  return Unsupported(
      "only whole experts can be on disk, or on the CPU beside a GPU; add expert_parallel");
}

}  // namespace

Result<std::optional<Split>> RequestedSplit(const Checkpoint& checkpoint,
                                            const ModelOptions& options) {
  const std::size_t processes = options.world.size;
  std::size_t width = options.tensor_parallel;
  std::size_t stages = options.pipeline_parallel;
  if (std::max({width, stages, processes}) > kMostRanks || width * stages > kMostRanks) {
    return InvalidArgument("a model can have at most {} ranks", kMostRanks);
  }
  if (width == 0 && stages == 0 && !options.expert_parallel) {
    if (processes <= 1) return std::optional<Split>();
    for (const Split& split : Seams(checkpoint).SplitsAmong(static_cast<int>(processes))) {
      if (CheckExpertsPlace(checkpoint.spec, split, options).ok()) return std::optional(split);
    }
  }
  if (width == 0) width = std::max<std::size_t>(processes / std::max<std::size_t>(stages, 1), 1);
  if (stages == 0) stages = std::max<std::size_t>(processes / width, 1);
  if (processes > 1 && width * stages != processes) {
    return InvalidArgument(
        "there are {} processes, but tensor_parallel {} and pipeline_parallel {} make {} ranks",
        processes, width, stages, width * stages);
  }
  if (options.expert_parallel && width == 1) {
    return InvalidArgument(
        "expert_parallel deals the experts to the ranks of tensor_parallel, so that must be above "
        "1");
  }
  const Split split{static_cast<int>(width), static_cast<int>(stages), options.expert_parallel};
  if (split.ranks() > 1) KIMI_RETURN_IF_ERROR(Seams(checkpoint).Check(split));
  KIMI_RETURN_IF_ERROR(CheckExpertsPlace(checkpoint.spec, split, options));
  return std::optional(split);
}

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
  const auto on_cpu = std::ranges::find(all, false, &Terms::on_gpu);
  if (on_cpu != all.end() && std::ranges::any_of(all, &Terms::on_gpu)) {
    const Index lacking = on_cpu - all.begin();
    KIMI_ASSIGN_OR_RETURN(all, exchange(plan_all(OnCpu(options))));
    for (Plan& plan : ranks.plans) {
      plan.device_note = fmt::format("No GPU is used: rank {} has none that will do.", lacking);
    }
  }
  KIMI_RETURN_IF_ERROR(CheckAlike(split, all));
  for (Plan& plan : ranks.plans) KIMI_RETURN_IF_ERROR(Adopt(all, options, plan));
  ranks.experts_elsewhere = std::ranges::any_of(all, &Terms::experts_elsewhere);
  return ranks;
}

Result<RankPlans> PlanRanks(const Checkpoint& checkpoint, const Split& split,
                            const ModelOptions& options, const Machine& machine, int machines) {
  if (split.ranks() % machines != 0) {
    return InvalidArgument("{} machines cannot share {} ranks equally", machines, split.ranks());
  }
  const int each = split.ranks() / machines;
  std::vector<Seat> seats(split.ranks());
  for (int rank = 0; rank < split.ranks(); ++rank)
    seats[rank] = {rank, rank % each, each, each, each};
  return PlanRanks(checkpoint, split, options, machine, seats,
                   [](const auto& terms) { return terms; });
}

std::optional<RankPlans> PlanForAllGpus(const Checkpoint& checkpoint, const ModelOptions& options,
                                        const Machine& machine, int machines) {
  if (!WantsGpu(options) || options.gpu || options.experts > ExpertPlace::kGpu ||
      options.gpu_experts || options.stream_tokens > 0) {
    return std::nullopt;
  }
  const std::vector<GpuOffer> gpus = UsableGpus(machine);
  if (std::ssize(gpus) * machines < 2) return std::nullopt;

  const ModelSizes whole = MeasureModel(checkpoint, CutPortion(checkpoint));
  ModelOptions wholly = options;
  wholly.experts = ExpertPlace::kGpu;
  if (const Result<Plan> one = ChoosePlan(whole, wholly, machine); !one.ok() || one->fits) {
    return std::nullopt;
  }
  const Index weights =
      (options.dense_bits == 8 ? whole.in_8_bits : whole.as_stored).placed + whole.placed_experts;
  const Index each = Room::Of(std::ranges::max(gpus, {}, &GpuOffer::total_bytes).total_bytes,
                              options.gpu_memory_limit)
                         .bytes();
  const Seams seams(checkpoint);
  for (Index ranks = std::min<Index>(std::ssize(gpus), kMostRanks / machines) * machines;
       ranks > 1 && weights / ranks < each; ranks -= machines) {
    for (const Split& split : seams.SplitsAmong(static_cast<int>(ranks))) {
      // Between machines, only a pipeline is sure to be fast.
      if (split.width > ranks / machines) continue;
      Result<RankPlans> planned = PlanRanks(checkpoint, split, wholly, machine, machines);
      if (planned.ok() && planned->Misfit() == nullptr) return *std::move(planned);
    }
  }
  return std::nullopt;
}

}  // namespace kimi
