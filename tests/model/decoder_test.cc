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
  const std::atomic<bool> cancelled = false;
  std::vector<TokenId> ids(200);
  for (std::size_t i = 0; i < ids.size(); ++i) ids[i] = static_cast<TokenId>(i * i % kVocab);
  const std::span<const TokenId> tokens(ids);
  const std::vector<std::int32_t> pages = {4, 1, 3, 0, 2};

  for (const Device device : {Device::kReference, Device::kCpu}) {
    const auto engine = Engine::Create(OpenCheckpoint(dir.path()).value(),
                                       {.device = device, .precision = Precision::kExact})
                            .value();
    const auto run = [&](std::span<const StepSequence> step) {
      Index rows = 0;
      for (const StepSequence& part : step) rows += part.logit_rows;
      std::vector<float> logits(rows * kVocab);
      EXPECT_TRUE(IsOk(engine->Step(step, logits.data(), cancelled)));
      return logits;
    };
    std::array<StatePool::Slot, 4> slots;
    for (StatePool::Slot& slot : slots) slot = engine->states().Take().value();
    const StepSequence prompt{tokens.first(70), 0, std::span(pages).first(2), 0, nullptr,
                              slots[0].get()};
    const std::vector<StepSequence> parts = {
        {tokens.subspan(70, 1), 70, prompt.pages, 1, slots[0].get(), slots[1].get()},
        {tokens.subspan(80, 9), 0, std::span(pages).subspan(2, 1), 0, nullptr, slots[2].get()},
        {tokens.subspan(100, 100), 0, std::span(pages).last(2), 70, nullptr, slots[3].get()},
    };
    run({&prompt, 1});
    const std::vector<float> together = run(parts);
    std::vector<float> alone;
    for (const StepSequence& part : parts) {
      const std::vector<float> logits = run({&part, 1});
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
