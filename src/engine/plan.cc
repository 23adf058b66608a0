#include "engine/plan.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backend/cpu/kernels.h"
#include "base/errors.h"
#include "base/host.h"
#include "engine/paged_cache.h"
#include "engine/snapshots.h"
#include "model/decoder.h"

namespace kimi {
namespace {

constexpr Index kLongestContext = std::numeric_limits<std::int32_t>::max() - kPageTokens;
constexpr Index kMostThreads = 1024;
constexpr Index kHostStepTokens = 512;
constexpr Index kGpuStepTokens = 2048;
constexpr Index kMostStepTokens = 1 << 16;
constexpr Index kRunningSessions = 64;
constexpr Index kCheckpointTokens = 4096;
constexpr Index kFewestAutomaticCheckpoints = 2;
constexpr Index kMostAutomaticCheckpoints = 64;
constexpr Index kMostCheckpoints = 1 << 16;
// An automatic context is not cut below this. The host would rather read weights again, and a GPU
// with less room is one that the model does not fit.
constexpr Index kShortestAutomaticContext = 4096;
// Unless one context needs more, an automatic cache reserves addresses for no more tokens than
// this.
constexpr Index kMostAutomaticCacheTokens = 1 << 20;
// A GPU gives all of a cache at once, so there an automatic one holds no more contexts than this.
constexpr Index kMostAutomaticGpuContexts = 16;
// What a cache leaves free on a GPU, for sessions, graphs, and kernels that load on first use.
constexpr Index kGpuHeadroomBytes = Index{128} << 20;

static_assert(kGpuStepTokens <= kShortestAutomaticContext, "fitting a cache must not cut a step");

template <typename Enum>
Status CheckEnum(std::string_view name, Enum value, Enum last) {
  if (value >= Enum::kAuto && value <= last) return {};
  return InvalidArgument("{} is {}, but its values are 0 to {}", name, static_cast<int>(value),
                         static_cast<int>(last));
}

Result<Index> CountOr(std::string_view name, std::size_t value, Index most, Index automatic) {
  if (value > static_cast<std::size_t>(most)) {
    return InvalidArgument("{} is {}, but can be at most {}", name, value, most);
  }
  return value == 0 ? automatic : static_cast<Index>(value);
}

Status CheckDeviceOptions(const ModelOptions& options) {
  KIMI_RETURN_IF_ERROR(CheckEnum("device", options.device, Device::kReference));
  KIMI_RETURN_IF_ERROR(CheckEnum("precision", options.precision, Precision::kExact));
  KIMI_RETURN_IF_ERROR(
      CheckEnum("instruction_set", options.instruction_set, InstructionSet::kNeon));
  KIMI_RETURN_IF_ERROR(CountOr("threads", options.threads, kMostThreads, 0).status());
  if (options.device == Device::kCuda && options.instruction_set != InstructionSet::kAuto) {
    return Unsupported(
        "the device cuda runs no CPU kernels; choose an instruction set only for cpu");
  }
  if (options.gpu && !WantsGpu(options)) {
    return InvalidArgument("GPU {} is chosen, but the {} rules out a GPU; leave out one of them",
                           *options.gpu,
                           options.device == Device::kAuto ? "instruction set" : "device");
  }
  return {};
}

Precision FastUnlessChosen(Precision precision) {
  return precision == Precision::kAuto ? Precision::kFast : precision;
}

Index ThreadsOn(const Machine& machine, const ModelOptions& options) {
  return options.threads > 0 ? static_cast<Index>(options.threads)
                             : std::min(machine.cores, kMostThreads);
}

Status PlanHostDevice(const ModelOptions& options, const Machine& machine, Plan& plan) {
  if (options.device != Device::kReference) {
    plan.device = Device::kCpu;
    plan.precision = FastUnlessChosen(options.precision);
    plan.instruction_set = options.instruction_set == InstructionSet::kAuto
                               ? machine.best_instruction_set
                               : options.instruction_set;
    plan.threads = ThreadsOn(machine, options);
    if (options.device == Device::kAuto && !WantsGpu(options)) {
      plan.device_note = "No GPU is used: an instruction set was chosen, which means the CPU.";
    }
    return {};
  }

  if (options.precision == Precision::kFast) {
    return Unsupported("the reference device has no fast precision; use exact, or the device cpu");
  }
  if (options.instruction_set > InstructionSet::kGeneric) {
    return Unsupported("the reference device is scalar; choose an instruction set only for cpu");
  }
  if (options.threads > 1) plan.notes.emplace_back("The reference device uses only one thread.");
  plan.device = Device::kReference;
  plan.precision = Precision::kExact;
  plan.instruction_set = InstructionSet::kGeneric;
  plan.threads = 1;
  return {};
}

Status PlanRounding(const ModelOptions& options, const Machine& machine, Plan& plan) {
  if (options.dense_bits != 0 && options.dense_bits != 8 && options.dense_bits != 16) {
    return InvalidArgument("dense weights can be held in 8 or 16 bits, not {}", options.dense_bits);
  }
  if (options.dense_bits == 8 && plan.weights.rounded == 0) {
    plan.notes.emplace_back(
        "No dense weights were rounded to 8 bits: none are stored in 16, with rows that are a "
        "multiple of 32 long.");
  }
  plan.loading_threads = ThreadsOn(machine, options);
  return {};
}

Status CheckYarnValue(std::string_view name, std::optional<double> value, double least) {
  if (!value || (std::isfinite(*value) && *value >= least)) return {};
  return InvalidArgument("the YaRN {} is {}, but must be at least {}", name, *value, least);
}

Status ApplyYarn(const YarnOverrides& overrides, ModelSpec& spec) {
  const bool rescaled = overrides.factor || overrides.original_context;
  if (!rescaled && !overrides.beta_fast && !overrides.beta_slow) return {};
  if (!spec.mla.rope.rotates) {
    return InvalidArgument("this model has no rotary embeddings, so YaRN cannot apply to it");
  }
  if (!spec.mla.rope.yarn && !overrides.factor) {
    return InvalidArgument("this model does not use YaRN; give a YaRN factor to turn it on");
  }
  KIMI_RETURN_IF_ERROR(CheckYarnValue("factor", overrides.factor, 1));
  KIMI_RETURN_IF_ERROR(CheckYarnValue("original context", overrides.original_context, 1));
  KIMI_RETURN_IF_ERROR(CheckYarnValue("beta_fast", overrides.beta_fast, 1e-6));
  KIMI_RETURN_IF_ERROR(CheckYarnValue("beta_slow", overrides.beta_slow, 1e-6));

  YarnSpec yarn = spec.mla.rope.yarn.value_or(YarnSpec{.original_context = spec.max_context});
  KIMI_ASSIGN_OR_RETURN(yarn.original_context,
                        CountOr("the YaRN original context", overrides.original_context.value_or(0),
                                kLongestContext, yarn.original_context));
  yarn.factor = overrides.factor.value_or(yarn.factor);
  yarn.beta_fast = overrides.beta_fast.value_or(yarn.beta_fast);
  yarn.beta_slow = overrides.beta_slow.value_or(yarn.beta_slow);
  if (yarn.beta_fast < yarn.beta_slow) {
    return InvalidArgument("the YaRN beta_fast is {}, but must be at least beta_slow, which is {}",
                           yarn.beta_fast, yarn.beta_slow);
  }
  spec.mla.rope.yarn = yarn;
  if (rescaled) {
    const double reach = yarn.factor * static_cast<double>(yarn.original_context);
    spec.max_context =
        std::max(spec.max_context,
                 static_cast<Index>(std::min(reach, static_cast<double>(kLongestContext))));
  }
  return {};
}

// Memory as a number of tokens of cache.
class CacheBudget {
 public:
  // `memory` names it in errors. `weight_bytes` of it are still to be taken.
  CacheBudget(const Plan& plan, std::string_view memory, Index memory_bytes, Index weight_bytes)
      : token_bytes_(PagedCache::TokenBytes(Decoder::CacheLayers(plan.spec, plan.cache_type))),
        memory_(memory),
        memory_bytes_(memory_bytes),
        weight_bytes_(weight_bytes) {}

  // What can be taken unasked: half of what the weights leave, the rest being the application's.
  Index Comfortable() const {
    const Index half = TokensIn((memory_bytes_ - weight_bytes_) / 2);
    return std::min(std::max(half, kShortestAutomaticContext), Most());
  }

  Index Most() const { return TokensIn(memory_bytes_); }

  Index BytesFor(Index tokens) const { return tokens * token_bytes_; }

  bool FitsBesideWeights(Index tokens) const {
    return BytesFor(tokens) <= memory_bytes_ - weight_bytes_;
  }

  // `limit` is the most that would be accepted with memory to spare.
  Status CheckFits(std::string_view what, std::size_t tokens, Index limit) const {
    if (tokens <= static_cast<std::size_t>(Most())) return {};
    const std::string advice =
        Most() > 0 ? fmt::format("; use at most {}", std::min(Most(), limit)) : "";
    return OutOfMemory("a {} of {} tokens needs {}, but {} of {} is available{}", what, tokens,
                       FormatBytes(static_cast<double>(tokens) * static_cast<double>(token_bytes_)),
                       FormatBytes(static_cast<double>(memory_bytes_)), memory_, advice);
  }

 private:
  Index TokensIn(Index bytes) const {
    const Index tokens = token_bytes_ > 0 ? bytes / token_bytes_ : kLongestContext;
    return std::min(tokens, kLongestContext) / kPageTokens * kPageTokens;
  }

  Index token_bytes_;
  std::string_view memory_;
  Index memory_bytes_;
  Index weight_bytes_;
};

Status PlanCacheType(const ModelOptions& options, Plan& plan) {
  KIMI_RETURN_IF_ERROR(CheckEnum("kv_cache", options.kv_cache, CacheType::kFp8));
  const CacheType natural = plan.precision == Precision::kFast ? CacheType::kBf16 : CacheType::kF32;
  plan.cache_type = options.kv_cache == CacheType::kAuto ? natural : options.kv_cache;
  return {};
}

Status CheckCacheFits(const ModelOptions& options, const CacheBudget& budget, Index limit,
                      Index least_automatic_context) {
  const bool automatic = options.context == 0 && options.cache_tokens == 0;
  KIMI_RETURN_IF_ERROR(
      budget.CheckFits("context", automatic ? least_automatic_context : options.context, limit));
  return budget.CheckFits("cache", options.cache_tokens, kLongestContext);
}

// Sets the context and the cache. What `options` leave open takes at most `room` tokens.
Status PlanCacheSize(const ModelOptions& options, Index room, Plan& plan) {
  const Index limit = plan.spec.max_context;
  if (options.context > static_cast<std::size_t>(limit)) {
    return InvalidArgument(
        "a context of {} tokens is beyond the model's limit of {}; use a shorter one{}",
        options.context, limit, plan.spec.mla.rope.rotates ? ", or raise the YaRN factor" : "");
  }
  const auto context = static_cast<Index>(options.context);
  KIMI_ASSIGN_OR_RETURN(const Index cache_tokens,
                        CountOr("cache_tokens", options.cache_tokens, kLongestContext, 0));
  if (cache_tokens > 0 && cache_tokens < context) {
    return InvalidArgument("cache_tokens is {}, which is less than the context of {}", cache_tokens,
                           context);
  }

  if (cache_tokens > 0) room = cache_tokens;
  plan.context = context > 0 ? context : std::min(limit, room);
  if (context == 0 && cache_tokens == 0 && plan.context < limit) {
    plan.notes.push_back(fmt::format(
        "The context is {} tokens, not the model's {}, to suit the available memory. Set the "
        "context to change that.",
        plan.context, limit));
  }
  room = std::min(room, kMostAutomaticCacheTokens);
  if (plan.device == Device::kCuda) room = std::min(room, kMostAutomaticGpuContexts * plan.context);
  plan.cache_pages =
      CeilDiv(cache_tokens > 0 ? cache_tokens : std::max(plan.context, room), kPageTokens);
  return {};
}

Status PlanSteps(const ModelOptions& options, Index automatic_tokens, Plan& plan) {
  KIMI_ASSIGN_OR_RETURN(plan.step_tokens, CountOr("step_tokens", options.step_tokens,
                                                  kMostStepTokens, automatic_tokens));
  if (options.running_sessions > static_cast<std::size_t>(plan.step_tokens)) {
    return InvalidArgument(
        "running_sessions is {}, but each needs a token of a step, and step_tokens is {}",
        options.running_sessions, plan.step_tokens);
  }
  plan.running_sessions = options.running_sessions > 0
                              ? static_cast<Index>(options.running_sessions)
                              : std::min(kRunningSessions, plan.step_tokens);
  plan.reuse_prefixes = options.reuse_prefixes;
  return {};
}

// `spare_bytes` is what the weights leave, and `most_bytes` what can be had at all.
Status PlanCheckpoints(const ModelOptions& options, Index spare_bytes, Index most_bytes,
                       Plan& plan) {
  const Index each = SnapshotPool::SnapshotBytes(plan.spec);
  if (options.checkpoint_bytes > static_cast<std::uint64_t>(most_bytes)) {
    return OutOfMemory("checkpoint_bytes is {}, but {} of memory is available for checkpoints",
                       FormatBytes(static_cast<double>(options.checkpoint_bytes)),
                       FormatBytes(static_cast<double>(most_bytes)));
  }
  const Index automatic =
      std::clamp(spare_bytes / 4 / each, kFewestAutomaticCheckpoints, kMostAutomaticCheckpoints);
  plan.checkpoints =
      options.checkpoint_bytes > 0
          ? std::min(static_cast<Index>(options.checkpoint_bytes) / each, kMostCheckpoints)
          : std::min(automatic, most_bytes / each);

  KIMI_ASSIGN_OR_RETURN(
      const Index interval,
      CountOr("checkpoint_tokens", options.checkpoint_tokens, kLongestContext, kCheckpointTokens));
  plan.checkpoint_tokens = plan.recurrent() && plan.checkpoints > 0 ? interval : 0;
  return {};
}

void NoteCheckpoints(const ModelOptions& options, Plan& plan) {
  if (plan.recurrent() && plan.checkpoints == 0) {
    plan.notes.push_back(
        fmt::format("No checkpoint is kept, as one needs {}. So no prefix is reused, and a session "
                    "that rewinds "
                    "is evaluated again from its start.",
                    FormatBytes(static_cast<double>(SnapshotPool::SnapshotBytes(plan.spec)))));
  } else if (!plan.recurrent() && options.checkpoint_tokens > 0) {
    plan.notes.emplace_back(
        "No checkpoints are taken at intervals: this model can go on from any position without "
        "one.");
  }
}

// Mapped weights give way to other memory. Rounded weights and recurrent state do not.
Status PlanHostMemory(const ModelOptions& options, Index memory_bytes, Plan& plan) {
  const Index rounded = plan.weights.rounded;
  const Index states = SnapshotPool::kOfOneCall * Decoder::StateBytes(plan.spec);
  const auto text = [](Index bytes) { return FormatBytes(static_cast<double>(bytes)); };
  if (states > memory_bytes) {
    return OutOfMemory("a session's recurrent state needs {}, but {} of memory is available",
                       text(states), text(memory_bytes));
  }
  if (rounded > memory_bytes - states) {
    return OutOfMemory(
        "dense weights in 8 bits need {}, but {} of memory is available for them; in 16 bits they "
        "can be read from disk",
        text(rounded), text(memory_bytes - states));
  }
  plan.weights_fit = plan.weights.held <= memory_bytes - states;

  const CacheBudget budget(plan, "memory", memory_bytes - states - rounded,
                           plan.weights.held - rounded);
  KIMI_RETURN_IF_ERROR(CheckCacheFits(options, budget, plan.spec.max_context, 1));
  KIMI_RETURN_IF_ERROR(PlanCacheSize(options, budget.Comfortable(), plan));
  KIMI_RETURN_IF_ERROR(PlanCheckpoints(options, memory_bytes - states - plan.weights.held,
                                       memory_bytes - states - rounded, plan));
  NoteCheckpoints(options, plan);
  if (plan.weights_fit && !budget.FitsBesideWeights(plan.context)) {
    plan.notes.push_back(
        fmt::format("A full context of {} tokens does not fit in memory beside the weights, so as "
                    "it fills they will be read from disk, which is slow.",
                    plan.context));
  }
  return {};
}

}  // namespace

Machine Machine::Detect() { return {UsableCores(), AvailableMemory(), cpu::BestInstructionSet()}; }

bool WantsGpu(const ModelOptions& options) {
  return options.device == Device::kCuda ||
         (options.device == Device::kAuto && options.instruction_set == InstructionSet::kAuto);
}

Result<Plan> MakeHostPlan(const ModelSpec& spec, const WeightSizes& weights,
                          const ModelOptions& options, const Machine& machine) {
  KIMI_RETURN_IF_ERROR(CheckDeviceOptions(options));
  Plan plan{.spec = spec, .weights = weights};
  KIMI_RETURN_IF_ERROR(PlanRounding(options, machine, plan));
  KIMI_RETURN_IF_ERROR(PlanHostDevice(options, machine, plan));
  KIMI_RETURN_IF_ERROR(ApplyYarn(options.yarn, plan.spec));
  KIMI_RETURN_IF_ERROR(PlanCacheType(options, plan));
  KIMI_RETURN_IF_ERROR(PlanHostMemory(options, machine.memory_bytes, plan));
  KIMI_RETURN_IF_ERROR(PlanSteps(options, kHostStepTokens, plan));
  if (!plan.weights_fit) {
    plan.notes.push_back(fmt::format(
        "The weights take {} but {} of memory is available, so they will be read from disk as they "
        "are needed, which is slow.",
        FormatBytes(static_cast<double>(weights.held)),
        FormatBytes(static_cast<double>(machine.memory_bytes))));
  }
  return plan;
}

Result<Plan> MakeGpuPlan(const ModelSpec& spec, const WeightSizes& weights,
                         const ModelOptions& options, const Machine& machine) {
  KIMI_RETURN_IF_ERROR(CheckDeviceOptions(options));
  Plan plan{.spec = spec,
            .device = Device::kCuda,
            .precision = FastUnlessChosen(options.precision),
            .instruction_set = InstructionSet::kAuto,
            .threads = 1,
            .weights = weights,
            .weights_fit = true};
  KIMI_RETURN_IF_ERROR(PlanRounding(options, machine, plan));
  if (options.threads > 1) plan.notes.emplace_back("A GPU is driven by only one CPU thread.");
  KIMI_RETURN_IF_ERROR(ApplyYarn(options.yarn, plan.spec));
  KIMI_RETURN_IF_ERROR(PlanCacheType(options, plan));
  KIMI_RETURN_IF_ERROR(
      PlanCacheSize(options, plan.spec.max_context + kMostAutomaticCacheTokens, plan));
  KIMI_RETURN_IF_ERROR(PlanSteps(options, std::min(kGpuStepTokens, plan.context), plan));
  constexpr Index kPlenty = std::numeric_limits<Index>::max();
  KIMI_RETURN_IF_ERROR(PlanCheckpoints(options, kPlenty, kPlenty, plan));
  return plan;
}

Status FitCacheToGpu(const ModelOptions& options, Index free_bytes, Plan& plan) {
  const Index spare = std::max<Index>(free_bytes - kGpuHeadroomBytes, 0);
  const CacheBudget budget(plan, "GPU memory", spare, 0);
  const Index limit = plan.spec.max_context;
  const Status fits =
      CheckCacheFits(options, budget, limit, std::min(limit, kShortestAutomaticContext));
  if (!fits.ok()) {
    return OutOfMemory(
        "{}. The weights and the scratch for steps of {} tokens leave {}, of which {} must stay "
        "free; shorter steps need less",
        fits.message(), plan.step_tokens, FormatBytes(static_cast<double>(free_bytes)),
        FormatBytes(static_cast<double>(kGpuHeadroomBytes)));
  }
  KIMI_RETURN_IF_ERROR(PlanCacheSize(options, budget.Comfortable(), plan));
  const Index left = std::max<Index>(spare - budget.BytesFor(plan.cache_pages * kPageTokens), 0);
  KIMI_RETURN_IF_ERROR(PlanCheckpoints(options, spare, left, plan));
  NoteCheckpoints(options, plan);
  return {};
}

}  // namespace kimi
