#include <numeric>
#include <random>

#include "backend/cpu/cpu_backend.h"
#include "backend/reference/reference_backend.h"
#include "drafts/fixture.h"
#include "engine/drafting/lookup.h"
#include "support/gqa_case.h"

namespace kimi::test {

using enum DraftLayout;
constexpr Device kCpu = Device::kCpu;

INSTANTIATE_TEST_SUITE_P(Host, DraftReferenceTest, testing::Values(Device::kReference, kCpu));

// Three heads do not divide, so that draft is replicated.
INSTANTIATE_TEST_SUITE_P(
    Cpu, DraftSequenceTest,
    testing::Values(DraftCase{kCpu, false, kMla}, DraftCase{kCpu, false, kDFlash},
                    DraftCase{kCpu, true, kMla, 1, 1, 2, 16}, DraftCase{kCpu, true, kWindowed},
                    DraftCase{kCpu, true, kMla, 2}, DraftCase{kCpu, true, kMla, 2, 1, 3},
                    DraftCase{kCpu, false, kWindowed, 2}, DraftCase{kCpu, true, kDFlash, 1, 3},
                    DraftCase{kCpu, true, kWindowed, 2, 2, 3, 16}),
    testing::PrintToStringParamName());

namespace {

class DraftLayoutTest : public DraftSequenceTest {};
INSTANTIATE_TEST_SUITE_P(Cpu, DraftLayoutTest,
                         testing::Values(DraftCase{kCpu, true, kMla, 2},
                                         DraftCase{kCpu, true, kWindowed, 2, 1, 3},
                                         DraftCase{kCpu, false, kDFlash}),
                         testing::PrintToStringParamName());

TEST_P(DraftLayoutTest, OnlyADraftThatDividesIsCut) {
  EXPECT_EQ(Open()->engine().plan().share().cuts_draft, GetParam().layout == kMla);
}

TEST_P(DraftLayoutTest, ALongPromptAndAFullBacklogLeaveAWholeContext) {
  for (const std::size_t step_tokens : {0, 16}) {
    Sequence sequence(Open({.step_tokens = step_tokens}));
    sequence.Append(Tokens(140), nullptr).Check();
    for (const TokenId token : Tokens(20, 1)) sequence.Append({&token, 1}, nullptr).Check();
    Draft(sequence, 3);
    EXPECT_TRUE(DraftsEqualFresh(sequence));
  }
}

// Three sequences share two pages, and every kind of call meets a lookahead.
TEST_P(DraftLayoutTest, RandomCallsEqualFreshRuns) {
  const auto scheduler = Open({.context = 80, .cache_tokens = 128, .checkpoint_tokens = 16});
  std::array<Sequence, 3> all = {Sequence(scheduler), Sequence(scheduler), Sequence(scheduler)};
  std::array<std::vector<TokenId>, 3> drafts;
  std::mt19937 random(1);
  for (int call = 0; call < 300; ++call) {
    SCOPED_TRACE(call);
    const std::size_t which = random() % 3;
    Sequence& sequence = all[which];
    if (sequence.size() == 0 || sequence.size() > 68)
      sequence.Sync(Tokens(1 + random() % 62)).Check();
    for (std::size_t i = random() % 4; i > 0 && !drafts[which].empty(); --i) {
      sequence.Defer(drafts[which].front());
      drafts[which].erase(drafts[which].begin());
    }
    MemorySink saved;
    switch (random() % 8) {
      case 0:
        sequence.Rewind(std::max<Index>(sequence.size() - static_cast<Index>(random() % 4), 1))
            .Check();
        break;
      case 1:
        sequence.Append(Tokens(1 + random() % 2, call), nullptr).Check();
        break;
      case 2:
        sequence.Enqueue(Tokens(1 + random() % 2, call)).Check();
        break;
      case 3:
        sequence.EndTurn();
        break;
      case 4:
        all[(which + 1) % 3].Clear();
        all[(which + 1) % 3].ForkFrom(sequence);
        break;
      case 5:
        sequence.Save({}, saved).Check();
        break;
      case 6:
        sequence.Cancel();
        std::ignore = sequence.Append(Tokens(1), nullptr);
        sequence.WithdrawCancel();
        break;
      default:
        break;
    }
    ASSERT_TRUE(LogitsEqualFresh(sequence));
    const std::uint64_t passes = sequence.counters().draft_passes;
    drafts[which] = Draft(sequence, static_cast<TokenId>(random() % kVocab)).tokens;
    ASSERT_TRUE(sequence.counters().draft_passes == passes || DraftsEqualFresh(sequence));
  }
  EXPECT_GT(scheduler->counters().tokens_accepted, 100);
  EXPECT_GT(scheduler->counters().preemptions, 0);
  for (Sequence& sequence : all) sequence.Clear();
  EXPECT_EQ(scheduler->counters().pages_in_use, 0);
}

TEST_P(DraftLayoutTest, TheLogitsOfAnAppendedDraftAreWritten) {
  Sequence sequence(Open());
  sequence.Append(Tokens(5), nullptr).Check();
  const std::vector<TokenId> drafts = Draft(sequence, 3).tokens;
  sequence.Enqueue({&drafts[0], 1}).Check();
  std::vector<float> logits(kVocab);
  sequence.Append({&drafts[1], 1}, logits.data()).Check();
  EXPECT_TRUE(std::ranges::equal(logits, sequence.Logits().value()));
  EXPECT_TRUE(LogitsEqualFresh(sequence));
}

TEST_P(DraftLayoutTest, ACancelWaitsForAnEvaluation) {
  Sequence sequence(Open());
  sequence.Append(Tokens(5), nullptr).Check();
  sequence.Defer(Draft(sequence, 3).tokens[0]);
  sequence.Cancel();
  EXPECT_TRUE(IsOk(sequence.Sync(sequence.tokens())));
  EXPECT_TRUE(Fails(sequence.Append(Tokens(1), nullptr), ErrorCode::kCancelled));
  EXPECT_TRUE(LogitsEqualFresh(sequence));
}

TEST_P(DraftLayoutTest, DraftsComeFromTheirOwnVocabulary) {
  Sequence sequence(Open());
  sequence.Append(Tokens(5), nullptr).Check();
  const Drafted drafted = Draft(sequence, 3);
  for (Index i = 0; i < kDrafts; ++i) {
    const auto row = std::span(drafted.probabilities).subspan(i * kVocab, kVocab);
    EXPECT_NEAR(std::reduce(row.begin(), row.end()), 1, 1e-5);
    EXPECT_GT(row[drafted.tokens[i]], 0);
    for (Index token = 0; token < kVocab; ++token) {
      EXPECT_EQ(row[token] > 0, GetParam().layout != kWindowed || token % 2 == 1);
    }
  }
}

// Without a Markov head, what a row predicts can be compared between the two conventions.
TEST_P(DraftLayoutTest, DFlashDropsTheAnchorsRow) {
  if (GetParam().layout != kDFlash) GTEST_SKIP();
  const auto first_rows = [&] {
    Sequence sequence(Open());
    sequence.Append(Tokens(5), nullptr).Check();
    return Draft(sequence, 3).probabilities;
  };
  const std::vector<float> dropped = first_rows();
  WriteFile(dir_ / "draft/config.json",
            R"({"sample_from_anchor": true, )" + ReadFile(dir_ / "draft/config.json").substr(1));
  const std::vector<float> kept = first_rows();
  EXPECT_LT(RelativeError(std::span(dropped).first(3 * kVocab), std::span(kept).last(3 * kVocab)),
            kEqual);
}

TEST(GroupedAttention, MatchesTheReferenceInEachInstructionSet) {
  using enum InstructionSet;
  for (const GqaSpec& spec : kGqaShapes) {
    for (const CacheType type : {CacheType::kF32, CacheType::kBf16, CacheType::kFp8}) {
      ReferenceBackend reference;
      const std::vector<float> expected = AttendInGroups(reference, spec, type);
      for (const InstructionSet set : {kGeneric, kAvx2, kAvx512, kNeon}) {
        const auto backend = CreateCpuBackend({set, Precision::kFast, 2});
        if (!backend.ok() && set != kGeneric) continue;
        EXPECT_LT(RelativeError(AttendInGroups(*backend.value(), spec, type), expected),
                  GqaTolerance(type))
            << spec.head_dim << " " << static_cast<int>(type) << " " << static_cast<int>(set);
      }
    }
  }
}

TEST(Lookup, FindsTheLongestMatchAndThenTheLatest) {
  const auto find = [](const std::vector<TokenId>& tokens) {
    const Recurrence found = FindRecurrence(tokens);
    return std::pair<int, int>(found.length, found.next);
  };
  EXPECT_EQ(find({1}), std::pair(0, 0));
  EXPECT_EQ(find({1, 2, 3, 2}), std::pair(0, 0));
  EXPECT_EQ(find({1, 2, 3, 7, 2, 3, 8, 1, 2, 3}), std::pair(3, 3));
  EXPECT_EQ(find({1, 2, 7, 1, 2, 8, 1, 2}), std::pair(2, 5));
  EXPECT_EQ(find({4, 4, 4}), std::pair(2, 2));
}

}  // namespace
}  // namespace kimi::test
