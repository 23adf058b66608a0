#include <algorithm>
#include <array>

#include "engine/engine.h"
#include "support/compare.h"
#include "support/files.h"
#include "support/status.h"
#include "support/tiny_model.h"

namespace kimi::test {
namespace {

constexpr Index kVocab = TinyOptions().vocab;

void ExpectARaggedStepEqualsSoloRuns(const SafetensorsModel& model) {
  const TempDir dir;
  model.Write(dir.path());
  std::vector<TokenId> ids(200);
  for (std::size_t i = 0; i < ids.size(); ++i) ids[i] = static_cast<TokenId>(i * i % kVocab);
  const std::span<const TokenId> tokens(ids);
  const std::vector<std::int32_t> pages = {4, 1, 3, 0, 2};

  for (const Device device : {Device::kReference, Device::kCpu}) {
    const auto engine = Engine::Create(OpenCheckpoint(dir.path()).value(),
                                       {.device = device, .precision = Precision::kExact})
                            .value();
    const auto run = [&](std::vector<StepSequence> step) {
      Index rows = 0;
      for (const StepSequence& part : step) rows += part.logit_rows;
      std::vector<float> logits(rows * kVocab);
      float* next = logits.data();
      for (StepSequence& part : step) {
        part.host_logits = std::exchange(next, next + part.logit_rows * kVocab);
      }
      std::vector<TokenId> best(step.size());
      EXPECT_TRUE(IsOk(engine->Step(step, best.data(), [] { return false; })));
      for (std::size_t i = 0; i < step.size(); ++i) {
        const std::span last(step[i].host_logits + (step[i].logit_rows - 1) * kVocab, kVocab);
        EXPECT_TRUE(std::ranges::equal(last, std::span(step[i].last_logits, kVocab)));
        EXPECT_EQ(best[i], std::ranges::max_element(last) - last.begin());
      }
      return logits;
    };
    std::array<SnapshotRef, 4> s;
    for (SnapshotRef& snapshot : s) snapshot = engine->snapshots().Take().value();
    const std::span all(pages);
    const std::vector<StepSequence> parts = {
        {tokens.subspan(70, 1), 70, all.first(2), s[1]->logits, s[0]->state, s[1]->state},
        {tokens.subspan(80, 9), 0, all.subspan(2, 1), s[2]->logits, nullptr, s[2]->state},
        {tokens.subspan(100, 100), 0, all.last(2), s[3]->logits, nullptr, s[3]->state, 70},
    };
    run({{tokens.first(70), 0, all.first(2), s[0]->logits, nullptr, s[0]->state}});
    const std::vector<float> together = run(parts);
    std::vector<float> alone;
    for (const StepSequence& part : parts) {
      const std::vector<float> logits = run({part});
      alone.insert(alone.end(), logits.begin(), logits.end());
    }
    EXPECT_LT(RelativeError(together, alone), 1e-5);
  }
}

TEST(Decoder, SequencesInARaggedStepEqualTheirSoloRuns) {
  ExpectARaggedStepEqualsSoloRuns(TinyK2());
  ExpectARaggedStepEqualsSoloRuns(TinyK3());
}

}  // namespace
}  // namespace kimi::test
