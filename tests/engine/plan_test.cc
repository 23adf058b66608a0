#include "engine/planning/plan.h"

#include <cmath>

#include "backend/operations.h"
#include "base/status.h"
#include "engine/paged_cache.h"
#include "engine/snapshots.h"
#include "model/decoder.h"
#include "support/status.h"

namespace kimi::test {
namespace {

constexpr Index kGiB = Index{1} << 30;
constexpr Index kTokenBytes = Index{61} * 576 * 2;
constexpr WeightSizes kWeights = {.stored = 550 * kGiB, .held = 550 * kGiB};

ModelSpec K2() {
  return {
      .vocab_size = 163840,
      .max_context = 262144,
      .mla = {.latent_dim = 512, .rope_dim = 64, .rope = {50000, YarnSpec{64, 4096, 1, 1, 1, 1}}},
      .layers = std::vector<LayerSpec>(61)};
}

Result<Plan> PlanFor(const ModelOptions& options, Index memory = 768 * kGiB,
                     const ModelSpec& spec = K2()) {
  return MakeHostPlan(spec, kWeights, options, {48, memory, InstructionSet::kAvx2});
}

// `spare` is what the weights and the scratch leave.
Result<Plan> GpuPlanFor(const ModelOptions& options, Index spare = 100 * kGiB) {
  KIMI_ASSIGN_OR_RETURN(const Plan largest, MakeGpuPlan(K2(), kWeights, options, {}));
  Plan plan = largest;
  KIMI_RETURN_IF_ERROR(FitCacheToGpu(options, spare, plan));
  EXPECT_LE(plan.cache_pages, largest.cache_pages);
  return plan;
}

TEST(Plan, DefaultsUseTheWholeMachineAndContext) {
  const Plan plan = PlanFor({}).value();
  EXPECT_EQ(plan.device, Device::kCpu);
  EXPECT_EQ(plan.precision, Precision::kFast);
  EXPECT_EQ(plan.cache_type, CacheType::kBf16);
  EXPECT_EQ(plan.instruction_set, InstructionSet::kAvx2);
  EXPECT_EQ(plan.threads, 48);
  EXPECT_EQ(plan.context, 262144);
  EXPECT_GT(plan.cache_pages * kPageTokens, plan.context);
  EXPECT_TRUE(plan.weights_fit);
  EXPECT_TRUE(plan.notes.empty());
  EXPECT_EQ(PlanFor({.precision = Precision::kExact})->cache_type, CacheType::kF32);
}

ModelSpec K3() {
  ModelSpec spec = K2();
  spec.mla.rope = {.rotates = false};
  spec.kda = {96, 128, 4};
  spec.layers.assign(24, {.mixer = Mixer::kMla});
  spec.layers.resize(93, {.mixer = Mixer::kKda});
  return spec;
}

TEST(Plan, K3CachesOnlyItsMlaLayersAndLeavesRoomForItsState) {
  constexpr Index kState = 434'110'464 + Index{4} * 7'630'848;
  EXPECT_EQ(Decoder::StateBytes(K3()), kState);
  EXPECT_NEAR(PlanFor({}, 560 * kGiB, K3())->context, Index{(10 * kGiB - 3 * kState) / 2 / 27648},
              kPageTokens);
  EXPECT_TRUE(Fails(PlanFor({}, kGiB, K3()), ErrorCode::kOutOfMemory, "recurrent state"));
  EXPECT_TRUE(Fails(PlanFor({.yarn = {.factor = 2}}, 768 * kGiB, K3()), ErrorCode::kInvalidArgument,
                    "no rotary"));
}

TEST(Plan, AnFp8CacheTakesAtMostThreeFifthsOfBf16) {
  EXPECT_EQ(PlanFor({.kv_cache = CacheType::kFp8})->cache_type, CacheType::kFp8);
  const auto bytes = [](const ModelSpec& spec, CacheType type) {
    return PagedCache::TokenBytes(Decoder::CacheLayers(spec, type));
  };
  ModelSpec k31 = K3();
  k31.indexer = {32, 128, 2048};
  for (Index i = 0; i < 24; ++i) k31.layers[i].mixer = Mixer::kSparseMla;
  for (const ModelSpec& spec : {K2(), K3(), k31}) {
    EXPECT_LE(5 * bytes(spec, CacheType::kFp8), 3 * bytes(spec, CacheType::kBf16));
  }
  EXPECT_EQ(bytes(k31, CacheType::kFp8), 24 * (656 + 144));
}

TEST(Plan, RoundedWeightsMustFitInMemory) {
  const WeightSizes sizes{.stored = 1500 * kGiB, .held = 1450 * kGiB, .rounded = 55 * kGiB};
  const auto plan = [&](Index memory) {
    return MakeHostPlan(K3(), sizes, {.dense_bits = 8}, {48, memory, InstructionSet::kAvx2});
  };
  EXPECT_FALSE(plan(64 * kGiB)->weights_fit);
  EXPECT_TRUE(plan(1460 * kGiB)->weights_fit);
  EXPECT_TRUE(Fails(plan(48 * kGiB), ErrorCode::kOutOfMemory, "8 bits", "55.0 GiB"));
}

TEST(Plan, AnAutomaticContextShrinksToTheMemoryAndSaysSo) {
  const Plan tight = PlanFor({}, 560 * kGiB).value();
  EXPECT_NEAR(tight.context, Index{5 * kGiB / kTokenBytes}, kPageTokens);
  EXPECT_THAT(tight.notes, testing::ElementsAre(testing::HasSubstr("262144")));

  EXPECT_THAT(PlanFor({.context = 262144}, 560 * kGiB)->notes,
              testing::ElementsAre(testing::HasSubstr("beside the weights")));

  const Plan small = PlanFor({}, 64 * kGiB).value();
  EXPECT_EQ(small.context, 4096);
  EXPECT_FALSE(small.weights_fit);
  EXPECT_THAT(small.notes, testing::Contains(testing::HasSubstr("from disk")));
}

TEST(Plan, AContextThatCannotBeHadIsRefusedWithBothNumbers) {
  EXPECT_TRUE(Fails(PlanFor({.context = 262144}, 8 * kGiB), ErrorCode::kOutOfMemory, "262144",
                    "17.2 GiB", "8.0 GiB"));
  EXPECT_TRUE(Fails(PlanFor({.context = SIZE_MAX}), ErrorCode::kOutOfMemory, "at most 262144"));
  EXPECT_TRUE(Fails(PlanFor({.cache_tokens = SIZE_MAX}), ErrorCode::kOutOfMemory, "cache"));
  EXPECT_TRUE(Fails(PlanFor({.context = 262145}), ErrorCode::kInvalidArgument, "262145", "262144"));
  EXPECT_TRUE(
      Fails(PlanFor({.context = 99, .cache_tokens = 98}), ErrorCode::kInvalidArgument, "99", "98"));
}

TEST(Plan, NoOptionIsAcceptedAndIgnored) {
  const auto unsupported = ErrorCode::kUnsupported;
  const auto invalid = ErrorCode::kInvalidArgument;
  EXPECT_TRUE(Fails(PlanFor({Device::kReference, Precision::kFast}), unsupported, "fast"));
  EXPECT_TRUE(
      Fails(PlanFor({.device = Device::kReference, .instruction_set = InstructionSet::kAvx2}),
            unsupported, "scalar"));
  EXPECT_TRUE(Fails(PlanFor({.device = static_cast<Device>(9)}), invalid, "device is 9"));
  EXPECT_TRUE(Fails(PlanFor({.threads = 5000}), invalid, "threads is 5000"));
  EXPECT_TRUE(Fails(PlanFor({.step_tokens = SIZE_MAX}), invalid, "step_tokens"));
}

TEST(Plan, AnInstructionSetMeansTheCpu) {
  const InstructionSet avx2 = InstructionSet::kAvx2;
  EXPECT_TRUE(WantsGpu({}));
  EXPECT_FALSE(WantsGpu({.device = Device::kCpu}));
  EXPECT_FALSE(WantsGpu({.instruction_set = avx2}));
  EXPECT_THAT(PlanFor({.instruction_set = avx2})->device_note,
              testing::HasSubstr("instruction set"));
  EXPECT_TRUE(Fails(GpuPlanFor({.device = Device::kCuda, .instruction_set = avx2}),
                    ErrorCode::kUnsupported, "instruction set"));
  EXPECT_TRUE(Fails(PlanFor({.instruction_set = avx2, .gpu = 0}), ErrorCode::kInvalidArgument,
                    "GPU 0", "instruction set"));
  EXPECT_TRUE(Fails(PlanFor({.device = Device::kCpu, .gpu = 3}), ErrorCode::kInvalidArgument,
                    "GPU 3", "device"));
}

TEST(GpuPlan, Defaults) {
  const Plan plan = GpuPlanFor({}).value();
  EXPECT_EQ(plan.device, Device::kCuda);
  EXPECT_EQ(plan.precision, Precision::kFast);
  EXPECT_EQ(plan.cache_type, CacheType::kBf16);
  EXPECT_EQ(plan.context, 262144);
  EXPECT_EQ(plan.step_tokens, 2048);
  EXPECT_TRUE(plan.notes.empty());
  EXPECT_EQ(GpuPlanFor({.context = 100})->step_tokens, 100);
  EXPECT_EQ(GpuPlanFor({.context = 128})->cache_pages * kPageTokens, 16 * 128);
  EXPECT_THAT(GpuPlanFor({.threads = 8})->notes,
              testing::ElementsAre(testing::HasSubstr("one CPU thread")));
}

TEST(GpuPlan, AnAutomaticContextTakesHalfOfWhatIsSpareButIsNeverTiny) {
  constexpr Index kHeadroom = kGiB / 8;
  const Plan plan = GpuPlanFor({}, 10 * kGiB + kHeadroom).value();
  EXPECT_NEAR(plan.context, Index{5 * kGiB / kTokenBytes}, kPageTokens);
  EXPECT_EQ(plan.cache_pages * kPageTokens, plan.context);
  EXPECT_THAT(plan.notes, testing::ElementsAre(testing::HasSubstr("262144")));

  const Index least = 4096 * kTokenBytes + kHeadroom;
  EXPECT_EQ(GpuPlanFor({}, least)->context, 4096);
  EXPECT_TRUE(Fails(GpuPlanFor({}, least - 1), ErrorCode::kOutOfMemory, "4096", "at most 4032"));
  EXPECT_EQ(GpuPlanFor({.context = 4032}, least - 1)->cache_pages * kPageTokens, 4032);
}

TEST(GpuPlan, WhatCannotBeHadIsRefusedWithBothNumbers) {
  const auto full = ErrorCode::kOutOfMemory;
  EXPECT_TRUE(Fails(GpuPlanFor({.context = 262144}, 8 * kGiB), full, "17.2 GiB", "7.9 GiB of GPU"));
  EXPECT_TRUE(Fails(GpuPlanFor({.cache_tokens = 262144}, 8 * kGiB), full, "a cache of 262144"));
  EXPECT_TRUE(Fails(GpuPlanFor({}, 0), full, "0 bytes"));
  const auto invalid = ErrorCode::kInvalidArgument;
  EXPECT_TRUE(Fails(GpuPlanFor({.context = SIZE_MAX}), invalid, "limit of 262144"));
  EXPECT_TRUE(Fails(GpuPlanFor({.cache_tokens = SIZE_MAX}), invalid, "cache_tokens"));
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
  ModelSpec moonlight = K2();
  moonlight.mla.rope.yarn.reset();
  moonlight.max_context = 8192;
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
  ModelSpec k3 = K2();
  k3.kda = {.heads = 96, .head_dim = 128, .taps = 4};
  k3.layers.resize(61 + 69, {.mixer = Mixer::kKda});
  const Index each = SnapshotPool::SnapshotBytes(k3);
  const Index base = kWeights.held + 3 * Decoder::StateBytes(k3);
  EXPECT_EQ(PlanFor({}, base + 40 * each, k3)->checkpoints, 10);
  EXPECT_EQ(PlanFor({}, base + 400 * each, k3)->checkpoints, 64);
  EXPECT_EQ(PlanFor({}, base / 2, k3)->checkpoints, 2);
  EXPECT_EQ(PlanFor({}, base, k3)->checkpoint_tokens, 4096);

  const auto asking = [&](Index bytes) {
    return PlanFor({.checkpoint_bytes = static_cast<std::uint64_t>(bytes)}, 768 * kGiB, k3);
  };
  EXPECT_EQ(asking(100 * each + 5)->checkpoints, 100);
  EXPECT_EQ(asking(1)->checkpoint_tokens, 0);
  EXPECT_THAT(asking(1)->notes, testing::ElementsAre(testing::HasSubstr("No checkpoint")));
  EXPECT_TRUE(Fails(asking(800 * kGiB), ErrorCode::kOutOfMemory, "800.0 GiB", "766.7 GiB"));
  EXPECT_THAT(PlanFor({.checkpoint_tokens = 9})->notes,
              testing::ElementsAre(testing::HasSubstr("intervals")));
}

}  // namespace
}  // namespace kimi::test
