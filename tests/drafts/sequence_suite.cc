#include <algorithm>

#include "drafts/fixture.h"

namespace kimi::test {

void DraftSequenceTest::SetUp() {
  const DraftCase& each = GetParam();
  const TinyOptions base{.hidden = 16,
                         .layers = 3,
                         .dense_width = 8,
                         .heads = 2,
                         .query_rank = 8,
                         .latent = 16,
                         .nope = 8,
                         .value = 8,
                         .experts = 3,
                         .expert_width = 8};
  const SafetensorsModel target = each.recurrent ? TinyK3({.base = base,
                                                           .kda_layers = 0b101,
                                                           .kda_dim = each.kda_dim,
                                                           .residual_block = 2,
                                                           .routed_size = 8,
                                                           .index_heads = 4,
                                                           .index_dim = 8})
                                                 : TinyK2(base);
  for (const char* name : {"model", "draft"}) std::filesystem::create_directory(dir_ / name);
  target.Write(dir_ / "model");
  TinyDraft(
      base,
      {.layout = each.layout, .taps = {1, 0, 2}, .drafts = kDrafts, .heads = each.draft_heads})
      .Write(dir_ / "draft");
  oracle_ = OpenOracle();
}

std::shared_ptr<Scheduler> DraftSequenceTest::Open(ModelOptions options) const {
  options.device = GetParam().device;
  options.threads = 1;
  options.tensor_parallel = GetParam().width;
  options.pipeline_parallel = GetParam().stages;
  options.draft = dir_ / "draft";
  options.draft_tokens = kDrafts;
  return OpenScheduler(dir_ / "model", options);
}

std::shared_ptr<Scheduler> DraftSequenceTest::OpenOracle(ModelOptions options) const {
  options.device = Device::kReference;
  options.reuse_prefixes = false;
  options.draft = dir_ / "draft";
  options.draft_tokens = kDrafts;
  return OpenScheduler(dir_ / "model", options);
}

std::vector<TokenId> DraftSequenceTest::Tokens(Index count, Index seed) {
  std::vector<TokenId> tokens(count);
  for (Index i = 0; i < count; ++i) tokens[i] = static_cast<TokenId>((i * i + 7 * seed) % kVocab);
  return tokens;
}

void DraftSequenceTest::Wish(Sequence& sequence, TokenId anchor) {
  sequence.ReserveDrawnDrafts();
  sequence.Defer(anchor, {.most = kDrafts, .temperature = 1, .seed = sequence.tokens().size()});
}

DraftSequenceTest::Drafted DraftSequenceTest::DraftsOf(const Sequence& sequence) {
  const auto [tokens, probabilities] = sequence.drawn_drafts();
  return {{tokens.begin(), tokens.end()}, {probabilities.begin(), probabilities.end()}};
}

DraftSequenceTest::Drafted DraftSequenceTest::Draft(Sequence& sequence, TokenId anchor) {
  Wish(sequence, anchor);
  sequence.EvaluatePending().Check();
  return DraftsOf(sequence);
}

testing::AssertionResult DraftSequenceTest::LogitsEqualFresh(Sequence& sequence) {
  Sequence fresh(oracle_);
  fresh.Append(sequence.tokens(), nullptr).Check();
  const double error = RelativeError(sequence.Logits().value(), fresh.Logits().value());
  if (error < limit_ && sequence.BestToken().value() == fresh.BestToken().value()) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << error << " off after " << sequence.size() << " tokens";
}

testing::AssertionResult DraftSequenceTest::DraftsEqualFresh(const Sequence& sequence) {
  Sequence fresh(oracle_);
  fresh.Append(sequence.tokens().first(sequence.size() - 1), nullptr).Check();
  const double error = RelativeError(DraftsOf(sequence).probabilities,
                                     Draft(fresh, sequence.tokens().back()).probabilities);
  if (error < limit_) return testing::AssertionSuccess();
  return testing::AssertionFailure() << error << " off after " << sequence.size() << " tokens";
}

namespace {

TokenId Other(TokenId token) { return token == 1 ? 2 : 1; }

// The rounds cross the end of a page.
TEST_P(DraftSequenceTest, EveryAcceptanceCountLeavesThePlainLogitsAndAWholeContext) {
  Sequence sequence(Open());
  sequence.Append(Tokens(55), nullptr).Check();
  TokenId anchor = 3;
  for (const Index accepted : {2, 0, 4, 1, 3}) {
    const Drafted drafted = Draft(sequence, anchor);
    ASSERT_EQ(drafted.tokens.size(), kDrafts);
    EXPECT_TRUE(DraftsEqualFresh(sequence));
    EXPECT_TRUE(LogitsEqualFresh(sequence));
    for (Index i = 0; i < accepted; ++i) {
      sequence.Defer(drafted.tokens[i]);
      ASSERT_TRUE(sequence.ready());
      EXPECT_TRUE(LogitsEqualFresh(sequence));
    }
    anchor = Other(drafted.tokens[accepted % kDrafts]);
  }
  sequence.Defer(anchor);
  EXPECT_TRUE(LogitsEqualFresh(sequence));

  // Nothing was evaluated twice, so the state came from replay.
  const SessionCounters counters = sequence.counters();
  EXPECT_EQ(counters.tokens_evaluated, sequence.size());
  EXPECT_EQ(counters.tokens_reused, 0);
  EXPECT_EQ(sequence.scheduler().counters().steps, 1 + 5 + 1);
  EXPECT_EQ(counters.draft_passes, 5);
  EXPECT_EQ(counters.tokens_drafted, 5 * kDrafts);
  EXPECT_EQ(counters.tokens_accepted, 10);
}

TEST_P(DraftSequenceTest, SequencesDraftInOneStepBesideAPrompt) {
  const auto scheduler = Open();
  std::array<Sequence, 4> all = {Sequence(scheduler), Sequence(scheduler), Sequence(scheduler),
                                 Sequence(scheduler)};
  for (Index i = 1; i < 4; ++i) all[i].Append(Tokens(2 * i, i), nullptr).Check();
  for (Index round = 0; round < 2; ++round) {
    all[0].Enqueue(Tokens(3, 9)).Check();
    std::vector<Job*> jobs = {all[0].BeginJob()};
    for (Index i = 1; i < 4; ++i) {
      const Drafted earlier = DraftsOf(all[i]);
      if (round > 0) all[i].Defer(earlier.tokens[0]);
      Wish(all[i], round > 0 ? Other(earlier.tokens[1]) : 5);
      jobs.push_back(all[i].BeginJob());
    }
    const std::uint64_t steps = scheduler->counters().steps;
    scheduler->Run(jobs, Scheduler::Until::kDone);
    EXPECT_EQ(scheduler->counters().steps, steps + 1);
    for (Index i = 0; i < 4; ++i) {
      ASSERT_TRUE(IsOk(all[i].EndJob()));
      EXPECT_TRUE(LogitsEqualFresh(all[i]));
      EXPECT_TRUE(i == 0 || DraftsEqualFresh(all[i]));
    }
  }
}

TEST_P(DraftSequenceTest, TheContextComesWithAPrefixAForkAndASavedSession) {
  const auto scheduler = Open();
  Sequence first(scheduler);
  first.Append(Tokens(5), nullptr).Check();
  for (const TokenId token : Tokens(2, 1)) first.Append({&token, 1}, nullptr).Check();
  first.EndTurn();
  first.Defer(Draft(first, 3).tokens[0]);

  Sequence reusing(scheduler);
  reusing.Append(first.tokens().first(7), nullptr).Check();
  EXPECT_EQ(reusing.counters().tokens_evaluated, 0);
  Draft(reusing, 4);
  EXPECT_TRUE(DraftsEqualFresh(reusing));

  Sequence fork(scheduler);
  fork.ForkFrom(first);
  EXPECT_TRUE(fork.ready());
  EXPECT_TRUE(LogitsEqualFresh(fork));
  fork.Append(Tokens(1), nullptr).Check();
  Draft(fork, 4);
  EXPECT_TRUE(DraftsEqualFresh(fork));

  MemorySink saved;
  ASSERT_TRUE(IsOk(first.Save({}, saved)));
  const MemorySource source(saved.bytes);
  for (const auto& other : {Open(), OpenOracle()}) {
    Sequence restored(other);
    ASSERT_TRUE(IsOk(restored.Restore(SavedSession::Open(other->engine(), source).value())));
    EXPECT_TRUE(std::ranges::equal(restored.Logits().value(), first.Logits().value()));
    Draft(restored, 4);
    EXPECT_TRUE(DraftsEqualFresh(restored));
    EXPECT_TRUE(LogitsEqualFresh(restored));
  }
}

TEST_P(DraftSequenceTest, ALookaheadGivesWayToOtherSequences) {
  const auto scheduler = Open({.cache_tokens = 64});
  Sequence sequence(scheduler);
  sequence.Append(Tokens(4), nullptr).Check();
  const Drafted drafted = Draft(sequence, 3);
  Sequence other(scheduler);
  other.Append(Tokens(6, 1), nullptr).Check();
  EXPECT_EQ(scheduler->counters().preemptions, 1);
  Draft(other, 3);
  EXPECT_TRUE(DraftsEqualFresh(other));

  sequence.Defer(drafted.tokens[0]);
  EXPECT_TRUE(sequence.ready());
  EXPECT_TRUE(LogitsEqualFresh(sequence));
  sequence.Defer(Other(drafted.tokens[1]));
  EXPECT_TRUE(LogitsEqualFresh(sequence));
  Draft(sequence, 3);
  EXPECT_TRUE(DraftsEqualFresh(sequence));
}

TEST_P(DraftSequenceTest, ABlockIsShorterAtTheEndOfTheContext) {
  Sequence sequence(Open({.context = 8}));
  sequence.Append(Tokens(5), nullptr).Check();
  const Drafted drafted = Draft(sequence, 3);
  ASSERT_EQ(drafted.tokens.size(), 2);
  for (const TokenId token : drafted.tokens) sequence.Defer(token);
  EXPECT_TRUE(sequence.full());
  EXPECT_TRUE(LogitsEqualFresh(sequence));
}

// Rounding an input the other way moves a cached value by a whole step of its type.
TEST_P(DraftSequenceTest, TheDraftHasACacheTypeOfItsOwn) {
  for (const CacheType type : {CacheType::kBf16, CacheType::kFp8}) {
    Sequence sequence(Open({.draft_kv_cache = type}));
    sequence.Append(Tokens(5), nullptr).Check();
    Draft(sequence, 3);
    oracle_ = OpenOracle();
    limit_ = kEqual;
    EXPECT_TRUE(LogitsEqualFresh(sequence));
    EXPECT_FALSE(DraftsEqualFresh(sequence));
    oracle_ = OpenOracle({.draft_kv_cache = type});
    limit_ = 1e-3;
    EXPECT_TRUE(DraftsEqualFresh(sequence));
  }
}

TEST_P(DraftSequenceTest, FastDraftsAreNearExactOnes) {
  Sequence sequence(Open({.precision = Precision::kFast}));
  sequence.Append(Tokens(5), nullptr).Check();
  Sequence exact(oracle_);
  exact.Append(Tokens(5), nullptr).Check();
  EXPECT_LT(RelativeError(std::span<const float>(Draft(sequence, 3).probabilities).first(kVocab),
                          std::span<const float>(Draft(exact, 3).probabilities).first(kVocab)),
            0.05);
}

}  // namespace
}  // namespace kimi::test
