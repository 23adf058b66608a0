#include <cmath>
#include <random>

#include "base/status.h"
#include "engine/paged_cache.h"
#include "engine/planning/accounting.h"
#include "engine/planning/planner.h"
#include "engine/planning/settings.h"
#include "engine/snapshots.h"
#include "engine/true_sizes.h"
#include "model/decoder.h"
#include "support/status.h"

namespace kimi::test {
namespace {

using enum ExpertPlace;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr Index kTokenBytes = Index{61} * 576 * 2;

Machine MachineWith(Index ram, const std::vector<Index>& gpus) {
  const auto find = [gpus]() -> Result<std::vector<GpuOffer>> {
    if (gpus.empty()) return Status(ErrorCode::kDeviceFailure, "no driver");
    std::vector<GpuOffer> offers;
    offers.reserve(gpus.size());
    for (const Index bytes : gpus) {
      offers.push_back({std::ssize(offers), {}, "card", bytes, [bytes] { return bytes; }});
    }
    return offers;
  };
  return {48, ram, InstructionSet::kGeneric, {}, find};
}

Result<Plan> PlanFor(const ModelOptions& options, Index ram = 768 * kGiB,
                     const ModelSizes& model = K25(), const std::vector<Index>& gpus = {}) {
  return ChoosePlan(model, options, MachineWith(ram, gpus));
}

Result<Plan> GpuPlanFor(const ModelOptions& options, Index vram = 700 * kGiB,
                        Index ram = 768 * kGiB) {
  return PlanFor(options, ram, K25(), {vram});
}

// What a plan cannot do without.
Index LeastRam(ModelOptions options, const ModelSizes& model = K25()) {
  options.memory_limit = 1;
  const Ledger ledger = PlanFor(options, 768 * kGiB, model)->ledger;
  return ledger.ram + ledger.reuse;
}

TEST(Plan, DefaultsUseTheWholeMachineAndContext) {
  const Plan plan = PlanFor({}).value();
  EXPECT_TRUE(plan.fits);
  EXPECT_EQ(plan.device, Device::kCpu);
  EXPECT_EQ(plan.experts, kCpu);
  EXPECT_EQ(plan.precision, Precision::kFast);
  EXPECT_EQ(plan.cache_type, CacheType::kBf16);
  EXPECT_EQ(plan.threads, 48);
  EXPECT_EQ(plan.context, 262144);
  EXPECT_GT(plan.cache_pages * kPageTokens, plan.context);
  EXPECT_EQ(plan.ledger.vram + plan.ledger.disk, 0);
  EXPECT_TRUE(plan.notes.empty());
  EXPECT_EQ(plan.device_note, "No GPU is used: no driver.");
  EXPECT_EQ(PlanFor({.precision = Precision::kExact})->cache_type, CacheType::kF32);
}

TEST(Plan, ExpertsGoToTheFastestPlaceThatHasRoom) {
  const auto placed = [](Index ram, const std::vector<Index>& gpus) {
    const Plan plan = PlanFor({}, ram, K25(), gpus).value();
    EXPECT_TRUE(plan.fits);
    EXPECT_EQ(plan.ledger.disk, plan.experts == kDisk ? plan.model.experts : 0);
    return std::tuple(plan.device, plan.gpu, plan.experts);
  };
  EXPECT_EQ(placed(16 * kGiB, {48 * kGiB, 600 * kGiB}), std::tuple(Device::kCuda, 1, kGpu));
  EXPECT_EQ(placed(768 * kGiB, {32 * kGiB, 48 * kGiB}), std::tuple(Device::kCuda, 1, kCpu));
  EXPECT_EQ(placed(768 * kGiB, {16 * kGiB}), std::tuple(Device::kCpu, 0, kCpu));
  EXPECT_EQ(placed(16 * kGiB, {48 * kGiB}), std::tuple(Device::kCuda, 0, kDisk));
  EXPECT_EQ(placed(64 * kGiB, {}), std::tuple(Device::kCpu, 0, kDisk));
  EXPECT_THAT(PlanFor({}, 64 * kGiB)->notes,
              Contains(AllOf(HasSubstr("from disk"), HasSubstr("64.0 GiB"))));
}

TEST(Plan, SpareMemoryHoldsExpertsAndALimitIsFilled) {
  const Plan hybrid = GpuPlanFor({.context = 8192}, 48 * kGiB).value();
  EXPECT_NEAR(hybrid.ledger.vram, 46.5 * kGiB, kGiB);
  EXPECT_GE(hybrid.gpu_experts, 10);
  EXPECT_EQ(hybrid.step_tokens, 8192);
  EXPECT_EQ(hybrid.stream_tokens, 48);
  EXPECT_EQ(GpuPlanFor({.experts = kCpu})->gpu_experts, 192);
  EXPECT_EQ(GpuPlanFor({.gpu_experts = 3})->gpu_experts, 3);

  const Ledger unlimited = PlanFor({}, 64 * kGiB)->ledger;
  EXPECT_NEAR(unlimited.ram, 59 * kGiB, kGiB);
  const Ledger limited = PlanFor({.memory_limit = 64 * kGiB})->ledger;
  EXPECT_NEAR(limited.ram + limited.reuse, 64 * kGiB, 25e6);
}

TEST(Plan, NoPlanExceedsItsMemory) {
  std::mt19937 random(1);
  const auto about = [&](double gibibytes) {
    return static_cast<Index>(std::exp2(std::uniform_real_distribution(-4.0, 4.0)(random)) *
                              gibibytes * kGiB);
  };
  int fitting = 0;
  for (int i = 0; i < 150; ++i) {
    const Index ram = about(200);
    const Index vram = about(60);
    ModelOptions options = {.experts = i % 5 == 0 ? kDisk : kAuto,
                            .context = i % 3 == 0 ? 100'000U : 0,
                            .sessions = 1 + random() % 4};
    if (i % 4 < 2) options.memory_limit = about(200);
    if (i % 7 < 2) options.gpu_memory_limit = about(60);
    const Plan plan = PlanFor(options, ram, i % 2 == 0 ? K25() : K31(), {vram}).value();
    if (!plan.fits) continue;
    ++fitting;
    const auto within = [](Index bytes, Index available, std::uint64_t limit) {
      return bytes <= available && (limit == 0 || bytes <= static_cast<Index>(limit));
    };
    EXPECT_TRUE(within(plan.ledger.ram + plan.ledger.reuse, ram, options.memory_limit)) << i;
    EXPECT_TRUE(within(plan.ledger.vram, vram, options.gpu_memory_limit)) << i;
    EXPECT_GE(plan.cache_pages * kPageTokens, plan.sessions * plan.context) << i;
    EXPECT_LE(plan.context, plan.longest_context) << i;
  }
  EXPECT_GT(fitting, 60);
}

TEST(Plan, TheFloorAndTheLongestContextAreExact) {
  const auto fits = [](Index limit, Index context, std::size_t sessions = 1) {
    return PlanFor({.memory_limit = static_cast<std::uint64_t>(limit),
                    .context = static_cast<std::size_t>(context),
                    .sessions = sessions,
                    .step_tokens = 512})
        ->fits;
  };
  const Index floor = LeastRam({.context = 8192, .step_tokens = 512});
  EXPECT_TRUE(fits(floor, 8192));
  EXPECT_FALSE(fits(floor - 1, 8192));

  const Index longest =
      PlanFor({.memory_limit = 32 * kGiB, .sessions = 3, .step_tokens = 512})->longest_context;
  EXPECT_NEAR(longest, 9.5 * kGiB / kTokenBytes / 3, 2000);
  EXPECT_TRUE(fits(32 * kGiB, longest, 3));
  EXPECT_FALSE(fits(32 * kGiB, longest + 1, 3));
}

TEST(Plan, TheLongestContextAllowsForShorterSteps) {
  const auto fits = [](std::size_t context) {
    return GpuPlanFor({.device = Device::kCuda, .context = context}, 30 * kGiB)->fits;
  };
  const Index longest = GpuPlanFor({}, 30 * kGiB)->longest_context;
  EXPECT_TRUE(fits(longest));
  EXPECT_FALSE(fits(longest + 1));
}

TEST(Plan, SaysIfRoundingWouldLetAGpuHelp) {
  EXPECT_THAT(GpuPlanFor({}, 22 * kGiB)->device_note, testing::HasSubstr("in 8 bits"));
  EXPECT_THAT(GpuPlanFor({}, 8 * kGiB)->device_note, testing::Not(testing::HasSubstr("in 8 bits")));
  EXPECT_THAT(PlanFor({}, 32 * kGiB, K3(), {75 * kGiB})->shortage,
              testing::HasSubstr("on the GPU with dense weights in 8 bits"));
}

TEST(Plan, WhatDoesNotFitSaysBothNumbersAndWhatWould) {
  const Plan k3 = PlanFor({}, 64 * kGiB, K3()).value();
  EXPECT_FALSE(k3.fits);
  EXPECT_THAT(k3.shortage,
              AllOf(HasSubstr("at least 107."), HasSubstr("64.0 GiB is available"),
                    HasSubstr("106.0 GiB for dense weights"), HasSubstr("dense weights in 8 bits"),
                    HasSubstr("a GPU that has")));
  EXPECT_TRUE(PlanFor({.dense_bits = 8}, 64 * kGiB, K3())->fits);
  EXPECT_THAT(PlanFor({}, 48 * kGiB, K3())->shortage, Not(HasSubstr("8 bits")));

  EXPECT_THAT(PlanFor({.memory_limit = 32 * kGiB, .context = 262144})->shortage,
              AllOf(HasSubstr("the limit is 32.0 GiB"), HasSubstr("or with a context of 1")));
  EXPECT_THAT(PlanFor({.experts = kCpu, .memory_limit = 64 * kGiB})->shortage,
              HasSubstr("the experts on disk"));
  EXPECT_THAT(
      GpuPlanFor({.experts = kGpu}, 48 * kGiB)->shortage,
      AllOf(HasSubstr("GPU 0: "), HasSubstr("48.0 GiB"), HasSubstr("the experts on the CPU")));
  EXPECT_TRUE(Fails(PlanFor({.experts = kGpu}), ErrorCode::kDeviceFailure, "no driver"));
}

TEST(Plan, OnlyWhoInsistsOnTheCpuGetsPagedWeights) {
  const Plan plan = PlanFor({.experts = kCpu}, 64 * kGiB, K3()).value();
  EXPECT_TRUE(plan.fits && plan.paged);
  EXPECT_EQ(plan.context, 4096);
  EXPECT_EQ(plan.ledger.disk, plan.weight_bytes());
  EXPECT_THAT(plan.notes, Contains(HasSubstr("which is slow")));
}

TEST(Plan, AGpuThatFailsIsPassedOver) {
  const auto attempt = [](const Plan& plan) {
    return plan.on_gpu() && plan.gpu == 0 ? Status(ErrorCode::kOutOfMemory, "taken") : Status();
  };
  const auto on = [&](const std::vector<Index>& gpus) {
    return ChoosePlan(K25(), {}, MachineWith(768 * kGiB, gpus), attempt).value();
  };
  EXPECT_EQ(on({700 * kGiB}).device_note, "No GPU is used: GPU 0: taken.");
  EXPECT_EQ(on({700 * kGiB, 48 * kGiB}).device_note,
            "An earlier GPU was passed over: GPU 0: taken.");
}

TEST(Plan, K3CachesOnlyItsMlaLayersAndLeavesRoomForItsState) {
  constexpr Index kState = 434'110'464 + Index{4} * 7'630'848;
  EXPECT_EQ(Decoder::StateBytes(K3().spec), kState);
  EXPECT_EQ(TokenBytes(PlanFor({}, 768 * kGiB, K3()).value()), 27648);
  EXPECT_NEAR(LeastRam({.sessions = 2}, K3()) - LeastRam({}, K3()), 3 * kState + 4096 * 27648, 3e6);
  EXPECT_TRUE(Fails(PlanFor({.yarn = {.factor = 2}}, 768 * kGiB, K3()), ErrorCode::kInvalidArgument,
                    "no rotary"));
}

TEST(Plan, AnFp8CacheTakesAtMostThreeFifthsOfBf16) {
  EXPECT_EQ(PlanFor({.kv_cache = CacheType::kFp8})->cache_type, CacheType::kFp8);
  const auto bytes = [](const ModelSizes& model, CacheType type) {
    return PagedCache::TokenBytes(Decoder::CacheLayers(model.spec, type));
  };
  for (const ModelSizes& model : {K25(), K3(), K31()}) {
    EXPECT_LE(5 * bytes(model, CacheType::kFp8), 3 * bytes(model, CacheType::kBf16));
  }
  EXPECT_EQ(bytes(K31(), CacheType::kFp8), 24 * (656 + 144));
}

TEST(Plan, AnAutomaticContextAndStepShrinkToTheMemoryAndSaySo) {
  const Index least = LeastRam({.experts = kCpu, .step_tokens = 512});
  const Plan tight = PlanFor({}, least + 10 * kGiB).value();
  EXPECT_NEAR(tight.context, Index{5 * kGiB / kTokenBytes}, kPageTokens);
  EXPECT_THAT(tight.notes, ElementsAre(HasSubstr("262144")));
  EXPECT_EQ(PlanFor({}, least)->context, 4096);

  const Plan tighter = PlanFor({}, least - 1).value();
  EXPECT_EQ(tighter.experts, kCpu);
  EXPECT_THAT(tighter.notes, Contains(HasSubstr("Steps have 256 tokens")));
}

TEST(Plan, NoOptionIsAcceptedAndIgnored) {
  const auto unsupported = ErrorCode::kUnsupported;
  const auto invalid = ErrorCode::kInvalidArgument;
  const Device cpu = Device::kCpu;
  EXPECT_TRUE(Fails(PlanFor({Device::kReference, Precision::kFast}), unsupported, "fast"));
  EXPECT_TRUE(
      Fails(PlanFor({.device = Device::kReference, .instruction_set = InstructionSet::kAvx2}),
            unsupported, "scalar"));
  EXPECT_TRUE(Fails(PlanFor({.device = static_cast<Device>(9)}), invalid, "device is 9"));
  EXPECT_TRUE(Fails(PlanFor({.experts = static_cast<ExpertPlace>(9)}), invalid, "experts is 9"));
  EXPECT_TRUE(Fails(PlanFor({.threads = 5000}), invalid, "threads is 5000"));
  EXPECT_TRUE(Fails(PlanFor({.step_tokens = SIZE_MAX}), invalid, "step_tokens"));
  EXPECT_TRUE(Fails(PlanFor({.cache_tokens = SIZE_MAX}), invalid, "cache_tokens"));
  EXPECT_TRUE(Fails(PlanFor({.context = 262145}), invalid, "262145", "262144"));
  EXPECT_TRUE(Fails(PlanFor({.context = 99, .cache_tokens = 98}), invalid, "99", "98"));
  EXPECT_TRUE(
      Fails(PlanFor({.context = 99, .sessions = 2, .cache_tokens = 192}), invalid, "2 contexts"));
  EXPECT_TRUE(Fails(PlanFor({.gpu_experts = 385}), invalid, "385", "384"));
  EXPECT_TRUE(Fails(PlanFor({.experts = kGpu, .gpu_experts = 0}), invalid, "gpu_experts"));
  EXPECT_TRUE(Fails(PlanFor({.device = cpu, .experts = kGpu}), invalid, "rules out a GPU"));
  EXPECT_TRUE(Fails(PlanFor({.device = cpu, .gpu_memory_limit = 1}), invalid, "gpu_memory_limit"));
  EXPECT_TRUE(Fails(PlanFor({.device = cpu, .stream_tokens = 1}), invalid, "stream_tokens"));
}

TEST(Plan, AnInstructionSetMeansTheCpu) {
  const InstructionSet generic = InstructionSet::kGeneric;
  EXPECT_TRUE(WantsGpu({}));
  EXPECT_FALSE(WantsGpu({.device = Device::kCpu}));
  EXPECT_THAT(GpuPlanFor({.instruction_set = generic})->device_note, HasSubstr("instruction set"));
  EXPECT_TRUE(Fails(GpuPlanFor({.device = Device::kCuda, .instruction_set = generic}),
                    ErrorCode::kUnsupported, "instruction set"));
  EXPECT_TRUE(
      GpuPlanFor({.device = Device::kCuda, .instruction_set = generic, .experts = kCpu})->hybrid());
  EXPECT_TRUE(Fails(PlanFor({.instruction_set = generic, .gpu = 0}), ErrorCode::kInvalidArgument,
                    "GPU 0", "instruction set"));
  EXPECT_TRUE(Fails(PlanFor({.device = Device::kCpu, .gpu = 3}), ErrorCode::kInvalidArgument,
                    "GPU 3", "device"));
}

TEST(Plan, OnAGpuThatHoldsEverything) {
  const Plan plan = GpuPlanFor({}).value();
  EXPECT_EQ(plan.experts, kGpu);
  EXPECT_EQ(plan.precision, Precision::kFast);
  EXPECT_EQ(plan.context, 262144);
  EXPECT_EQ(plan.step_tokens, 2048);
  EXPECT_TRUE(plan.notes.empty());
  EXPECT_EQ(GpuPlanFor({.context = 100})->step_tokens, 100);
  EXPECT_EQ(GpuPlanFor({.context = 128})->cache_pages * kPageTokens, 16 * 128);
  EXPECT_THAT(GpuPlanFor({.threads = 8})->notes, ElementsAre(HasSubstr("one CPU thread")));

  const Index least = GpuPlanFor({.experts = kGpu, .step_tokens = 2048}, kGiB)->ledger.vram;
  EXPECT_NEAR(GpuPlanFor({}, least + 10 * kGiB)->context, Index{5 * kGiB / kTokenBytes},
              kPageTokens);
}

TEST(Plan, YarnOverridesReplaceOnlyWhatTheyName) {
  const Plan plan = PlanFor({.context = 500000, .yarn = {.factor = 128, .beta_fast = 32}}).value();
  const YarnSpec yarn = plan.spec().mla.rope.yarn.value();
  EXPECT_EQ(yarn.factor, 128);
  EXPECT_EQ(yarn.beta_fast, 32);
  EXPECT_EQ(yarn.original_context, 4096);
  EXPECT_EQ(yarn.mscale_all_dim, 1);

  const auto invalid = ErrorCode::kInvalidArgument;
  EXPECT_TRUE(Fails(PlanFor({.yarn = {.factor = NAN}}), invalid, "factor is nan"));
  EXPECT_TRUE(Fails(PlanFor({.yarn = {.original_context = 0}}), invalid, "original context is 0"));
  EXPECT_TRUE(Fails(PlanFor({.yarn = {.beta_slow = 2}}), invalid, "beta_fast is 1"));
}

TEST(Plan, AFactorGivesYarnToAModelWithout) {
  ModelSizes moonlight = K25();
  moonlight.spec.mla.rope.yarn.reset();
  moonlight.spec.max_context = 8192;
  const Plan plan = PlanFor({.yarn = {.factor = 4}}, 768 * kGiB, moonlight).value();
  EXPECT_EQ(plan.spec().mla.rope.yarn.value().original_context, 8192);
  EXPECT_EQ(plan.context, 32768);
  EXPECT_TRUE(Fails(PlanFor({.yarn = {.beta_fast = 4}}, 768 * kGiB, moonlight),
                    ErrorCode::kInvalidArgument, "does not use YaRN"));
}

TEST(Plan, EachRunningSessionNeedsATokenOfAStep) {
  EXPECT_EQ(PlanFor({})->running_sessions, 64);
  EXPECT_EQ(GpuPlanFor({.step_tokens = 5})->running_sessions, 5);
  EXPECT_EQ(PlanFor({.running_sessions = 512})->running_sessions, 512);
  EXPECT_TRUE(Fails(PlanFor({.running_sessions = 513}), ErrorCode::kInvalidArgument, "513", "512"));
}

TEST(Plan, CheckpointsTakeAQuarterOfWhatIsSpareOrWhatIsAsked) {
  const Index each = SnapshotPool::SnapshotBytes(K3().spec);
  const Index least = LeastRam({.experts = kCpu, .step_tokens = 512}, K3());
  EXPECT_EQ(PlanFor({}, least + 40 * each, K3())->checkpoints, 10);
  EXPECT_EQ(PlanFor({}, least + 400 * each, K3())->checkpoints, 64);
  EXPECT_EQ(PlanFor({}, least + 5 * each, K3())->checkpoints, 2);
  EXPECT_EQ(PlanFor({}, least + 5 * each, K3())->checkpoint_tokens, 4096);

  const auto asking = [&](Index bytes) {
    return PlanFor({.checkpoint_bytes = static_cast<std::uint64_t>(bytes)}, 2048 * kGiB, K3());
  };
  EXPECT_EQ(asking(100 * each + 5)->checkpoints, 100);
  EXPECT_EQ(asking(1)->checkpoint_tokens, 0);
  EXPECT_THAT(asking(1)->notes, ElementsAre(HasSubstr("No checkpoint")));
  EXPECT_FALSE(asking(2000 * kGiB)->fits);
  EXPECT_THAT(PlanFor({.checkpoint_tokens = 9})->notes, ElementsAre(HasSubstr("intervals")));
}

}  // namespace
}  // namespace kimi::test
