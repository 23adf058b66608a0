// A whole model on injected nodes, which all have this machine's CPUs and memory.
#include <numeric>

#include "engine/engine.h"
#include "support/files.h"
#include "support/status.h"
#include "support/tiny_model.h"

namespace kimi::test {
namespace {

// Wide enough that each of four nodes has rows, and not a multiple of what they get.
constexpr TinyOptions kWide = {.hidden = 288, .layers = 3, .dense_width = 160, .expert_width = 224};

std::vector<float> LogitsOn(int nodes, const TempDir& dir, ModelOptions options) {
  Machine machine = Machine::Detect();
  machine.nodes.clear();
  std::vector<int> cpus(1024);
  std::iota(cpus.begin(), cpus.end(), 0);
  for (int id = 0; id < nodes; ++id) machine.nodes.push_back({id, cpus});
  options.device = Device::kCpu;
  options.threads = 5;
  const auto engine = Engine::Create(OpenCheckpoint(dir.path()).value(), options, machine).value();
  EXPECT_EQ(std::ssize(engine->plan().nodes), nodes);

  std::vector<TokenId> tokens(41);
  std::iota(tokens.begin(), tokens.end(), 1);
  std::vector<float> logits(tokens.size() * kWide.vocab);
  const std::vector<std::int32_t> pages = {0};
  SnapshotRef before;
  Index first = 0;
  for (const Index count : {40, 1}) {
    const SnapshotRef after = engine->snapshots().Take().value();
    const StepSequence sequence{.tokens = std::span(tokens).subspan(first, count),
                                .first_position = first,
                                .pages = pages,
                                .last_logits = after->logits,
                                .state_before = before ? before->state : nullptr,
                                .state_after = after->state,
                                .logit_rows = count,
                                .host_logits = &logits[first * kWide.vocab]};
    TokenId best = -1;
    EXPECT_TRUE(IsOk(engine->Step({&sequence, 1}, &best, [] { return false; })));
    EXPECT_GE(best, 0);
    before = after;
    first += count;
  }
  return logits;
}

TEST(Numa, TwoAndFourNodesGiveTheSameBitsAsOne) {
  for (const SafetensorsModel& model :
       {TinyK2(kWide), TinyK3({.base = kWide, .kda_layers = 1, .routed_size = 256})}) {
    const TempDir dir;
    model.Write(dir.path());
    for (const ModelOptions& options :
         {ModelOptions{.precision = Precision::kExact},
          ModelOptions{.experts = ExpertPlace::kDisk, .dense_bits = 8}}) {
      const std::vector<float> alone = LogitsOn(0, dir, options);
      for (const int nodes : {2, 4}) EXPECT_EQ(LogitsOn(nodes, dir, options), alone) << nodes;
    }
  }
}

}  // namespace
}  // namespace kimi::test
