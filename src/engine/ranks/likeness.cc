#include "engine/ranks/likeness.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "backend/modules.h"
#include "base/errors.h"
#include "checkpoint/fingerprint.h"

namespace kimi {
namespace {

struct Setting {
  const char* name;
  std::array<char, 64> value{};
};

template <typename T>
Setting Named(const char* name, const T& value) {
  Setting setting{name};
  fmt::format_to_n(setting.value.data(), setting.value.size() - 1, "{}", value);
  return setting;
}

template <typename Enum>
Setting Named(const char* name, Enum value, std::initializer_list<const char*> names) {
  const auto number = static_cast<std::size_t>(value);
  return number < names.size() ? Named(name, names.begin()[number]) : Named(name, number);
}

std::string Hex(const Checksum::Digest& digest) { return fmt::format("{:016x}", digest[0]); }

auto SettingsOf(const Checkpoint& checkpoint, const ModelOptions& options) {
  const YarnOverrides& yarn = options.yarn;
  return std::array{
      Named("the build of libkimi", BuildId()),
      Named("the model's fingerprint", Hex(Glimpse(checkpoint.spec, checkpoint.weights))),
      Named("the rotation's fingerprint", Hex(Fingerprint(checkpoint.spec.mla.rope))),
      Named("the vision tower's fingerprint",
            checkpoint.tower.ok() && options.vision != Vision::kOff
                ? Hex(Fingerprint(*checkpoint.tower))
                : "none"),
      Named("the model's longest context", checkpoint.spec.max_context),
      Named("the draft's fingerprint",
            checkpoint.draft ? Hex(Fingerprint(checkpoint.spec.draft, checkpoint.draft->weights))
                             : "none"),
      Named("the most drafts", checkpoint.spec.most_drafts),
      Named("the length of the draft's block", checkpoint.spec.draft.block_rows()),
      Named("device", options.device, {"auto", "cpu", "cuda", "reference"}),
      Named("precision", options.precision, {"auto", "fast", "exact"}),
      Named("kv_cache", options.kv_cache, {"auto", "f32", "bf16", "fp8"}),
      Named("gpu_kernels", options.gpu_kernels, {"auto", "portable", "hopper"}),
      Named("experts", options.experts, {"auto", "gpu", "cpu", "disk"}),
      // These two can decide between splits.
      Named("whether gpu_experts is set", options.gpu_experts.has_value()),
      Named("whether stream_tokens is set", options.stream_tokens > 0),
      Named("vision", options.vision, {"auto", "on", "off"}),
      Named("image_tokens", options.image_tokens),
      Named("dense_bits", options.dense_bits),
      Named("tensor_parallel", options.tensor_parallel),
      Named("pipeline_parallel", options.pipeline_parallel),
      Named("expert_parallel", options.expert_parallel),
      Named("all_reduce", options.all_reduce, {"auto", "nccl", "peer"}),
      Named("rank_timeout", options.rank_timeout),
      Named("context", options.context),
      Named("sessions", options.sessions),
      Named("cache_tokens", options.cache_tokens),
      Named("step_tokens", options.step_tokens),
      Named("running_sessions", options.running_sessions),
      Named("reuse_prefixes", options.reuse_prefixes),
      Named("checkpoint_bytes", options.checkpoint_bytes),
      Named("checkpoint_tokens", options.checkpoint_tokens),
      Named("the YaRN factor", yarn.factor.value_or(0)),
      Named("the YaRN original context", yarn.original_context.value_or(0)),
      Named("the YaRN beta_fast", yarn.beta_fast.value_or(0)),
      Named("the YaRN beta_slow", yarn.beta_slow.value_or(0)),
  };
}

struct Whereabouts {
  std::array<char, 64> machine{};
  cpu_set_t cpus{};
};

// Containers on one machine have names of their own, but share its memory and its boot.
Whereabouts Locate() {
  Whereabouts own;
  if (!std::ifstream("/proc/sys/kernel/random/boot_id")
           .getline(own.machine.data(), own.machine.size())) {
    gethostname(own.machine.data(), own.machine.size() - 1);
  }
  sched_getaffinity(0, sizeof own.cpus, &own.cpus);
  return own;
}

}  // namespace

// One at a time, so that even another build's first message has the same size.
Status CheckLikeness(Peers& peers, const Checkpoint& checkpoint, const ModelOptions& options) {
  for (const auto& [name, own] : SettingsOf(checkpoint, options)) {
    KIMI_ASSIGN_OR_RETURN(const auto all, peers.Gather(own));
    const auto other =
        std::ranges::find_if(all, [&](const auto& value) { return value != all[0]; });
    if (other == all.end()) continue;
    return FailedPrecondition(
        "all ranks need the same model and settings, but {} is {} on rank 0 and {} on rank {}",
        name, all[0].data(), other->data(), other - all.begin());
  }
  return {};
}

Result<Seat> FindSeat(Peers& peers) {
  const Whereabouts own = Locate();
  KIMI_ASSIGN_OR_RETURN(const std::vector<Whereabouts> all, peers.Gather(own));
  Seat seat{.rank = peers.rank(), .in_process = 1};
  for (int rank = 0; rank < peers.size(); ++rank) {
    if (all[rank].machine != own.machine) continue;
    if (rank == seat.rank) seat.place_on_machine = seat.on_machine;
    ++seat.on_machine;
    if (CPU_EQUAL(&all[rank].cpus, &own.cpus)) ++seat.on_cores;
  }
  return seat;
}

}  // namespace kimi
