#include "kimi/plan.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/errors.h"
#include "checkpoint/checkpoint.h"
#include "engine/planning/planner.h"

namespace kimi {
namespace {

// More than any machine has, and little enough that sums of it do not overflow.
Index Bounded(std::uint64_t bytes) {
  return static_cast<Index>(std::min(bytes, std::uint64_t{1} << 56));
}

Machine MachineWith(const Hardware& hardware) {
  Machine machine = Machine::Detect();
  if (hardware.ram_bytes) machine.memory_bytes = Bounded(*hardware.ram_bytes);
  if (!hardware.vram_bytes) return machine;
  machine.find_gpus = [sizes = *hardware.vram_bytes]() -> Result<std::vector<GpuOffer>> {
    if (sizes.empty()) return DeviceFailure("the machine has no GPU");
    std::vector<GpuOffer> offers;
    for (const std::uint64_t size : sizes) {
      const Index bytes = Bounded(size);
      offers.push_back({std::ssize(offers), {}, "GPU", bytes, [bytes] { return bytes; }});
    }
    return offers;
  };
  return machine;
}

Status Check(const Bandwidths& given) {
  for (const double bandwidth : {given.ram, given.vram, given.disk}) {
    if (!std::isfinite(bandwidth) || bandwidth < 0) {
      return InvalidArgument("a bandwidth is {}, but must be 0 or more", bandwidth);
    }
  }
  return {};
}

// The size of a memory tells a desktop's two channels from a server's eight or twelve, and a card
// with GDDR from one with HBM.
Bandwidths OrUsual(const Bandwidths& given, const Machine& machine, const Plan& plan) {
  const auto gpus = plan.on_gpu() ? machine.find_gpus() : std::vector<GpuOffer>();
  const Index vram = gpus.ok() && !gpus->empty() ? (*gpus)[plan.gpu].total_bytes : 0;
  const double usual_ram = machine.memory_bytes > Index{256} << 30 ? 300e9 : 70e9;
  const double usual_vram = vram > Index{64} << 30 ? 2500e9 : 800e9;
  return {.ram = given.ram > 0 ? given.ram : usual_ram,
          .vram = given.vram > 0 ? given.vram : usual_vram,
          .disk = given.disk > 0 ? given.disk : 5e9};
}

// Each byte that a token needs is read once from where it lies, and one from disk once more from
// memory. The tiers mostly wait for each other, so their times are added.
double EstimateSpeed(const Plan& plan, const Machine& machine, const Bandwidths& bandwidths) {
  const auto real = [](Index value) { return static_cast<double>(value); };
  const MoeSpec& moe = plan.spec().moe;
  const double all = real(plan.model.experts);
  const double count = real(std::max<Index>(moe.experts, 1));
  const double chosen = all * real(moe.experts_per_token) / count;
  const double dense = real(plan.dense().held() - plan.dense().unread);
  const double on_host = plan.experts == ExpertPlace::kGpu ? 0 : 1 - real(plan.gpu_experts) / count;

  double cached = real(plan.expert_cache_bytes);
  double from_disk = 0;
  if (plan.paged) {
    cached = real(machine.memory_bytes - plan.ledger.ram) - (plan.on_gpu() ? 0 : dense);
    from_disk = std::max(-cached, 0.0);
  }
  if ((plan.paged || plan.on_disk()) && on_host > 0) {
    from_disk += chosen * std::max(on_host - std::max(cached, 0.0) / all, 0.0);
  }
  return 1 / (dense / (plan.on_gpu() ? bandwidths.vram : bandwidths.ram) +
              chosen * (1 - on_host) / bandwidths.vram + chosen * on_host / bandwidths.ram +
              from_disk / bandwidths.disk);
}

ModelPlan Describe(const Plan& plan) {
  const auto size = [](Index value) { return static_cast<std::size_t>(value); };
  ModelPlan described{.fits = plan.fits,
                      .device = plan.device,
                      .gpu = size(plan.gpu),
                      .experts = plan.experts,
                      .gpu_experts = size(plan.experts_on_gpu()),
                      .context = size(plan.context),
                      .longest_context = size(plan.longest_context),
                      .sessions = size(plan.sessions),
                      .cache_tokens = size(plan.cache_pages * kPageTokens),
                      .step_tokens = size(plan.step_tokens),
                      .items = plan.ledger.items,
                      .ram_bytes = size(plan.ledger.ram),
                      .vram_bytes = size(plan.ledger.vram),
                      .disk_bytes = size(plan.ledger.disk),
                      .reuse_bytes = size(plan.ledger.reuse),
                      .notes = plan.notes};
  if (!plan.fits) {
    described.advice = plan.shortage + ".";
    described.advice[0] = static_cast<char>(std::toupper(described.advice[0]));
  }
  if (!plan.device_note.empty()) described.notes.insert(described.notes.begin(), plan.device_note);
  return described;
}

}  // namespace

Result<ModelPlan> PlanModel(const std::filesystem::path& path, const ModelOptions& options,
                            const Hardware& hardware) {
  return CatchAll([&]() -> Result<ModelPlan> {
    KIMI_RETURN_IF_ERROR(Check(hardware.bandwidths));
    KIMI_ASSIGN_OR_RETURN(const Checkpoint checkpoint, OpenCheckpoint(path));
    const Machine machine = MachineWith(hardware);
    KIMI_ASSIGN_OR_RETURN(const Plan plan, ChoosePlan(MeasureModel(checkpoint), options, machine));

    ModelPlan described = Describe(plan);
    described.bandwidths = OrUsual(hardware.bandwidths, machine, plan);
    if (plan.fits) {
      described.estimated_tokens_per_second = EstimateSpeed(plan, machine, described.bandwidths);
    }
    if (hardware.vram_bytes && hardware.vram_bytes->size() > 1) {
      described.notes.emplace_back("A model runs on one GPU, so their memory does not add up.");
    }
    described.notes.insert(described.notes.end(), checkpoint.notes.begin(), checkpoint.notes.end());
    return described;
  });
}

}  // namespace kimi
