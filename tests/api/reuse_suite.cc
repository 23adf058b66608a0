#include <algorithm>
#include <array>
#include <optional>

#include "api/sharing.h"

namespace kimi::test {
namespace {

constexpr std::array<std::size_t, 5> kPrefixes = {1, 63, 64, 65, 130};

// Two endings that differ from their first tokens on.
const std::vector<TokenId> kB = {11, 12, 13, 14, 15, 16, 17};
const std::vector<TokenId> kC = {21, 12, 13, 24, 25};

TEST_P(SharingTest, SyncEvaluatesOnlyWhatFollowsATurn) {
  for (const std::size_t length : kPrefixes) {
    const Model model = OpenShared();
    Session session = Holding(model, Tokens(length));
    session.Append(kB).Check();
    const std::vector<TokenId> wanted = Join(Tokens(length), kC);
    EXPECT_EQ(Evaluated(model, [&] { session.Sync(wanted).Check(); }), kC.size()) << length;
    EXPECT_EQ(session.counters().tokens_reused, length);
    EXPECT_EQ(TokensOf(session), wanted);
    EXPECT_TRUE(EqualsFresh(session));

    // Neither ending has harmed the other.
    EXPECT_EQ(Evaluated(model, [&] { session.Sync(Join(Tokens(length), kB)).Check(); }), 0);
    session.Append({9}).Check();
    EXPECT_TRUE(EqualsFresh(session));
  }
}

TEST_P(SharingTest, SyncWithinATurnReplaysFromTheNearestCheckpoint) {
  for (const std::size_t length : kPrefixes) {
    const Model model = OpenShared({.checkpoint_tokens = 50});
    Session session = Holding(model, Join(Tokens(length), kB));
    EXPECT_EQ(Evaluated(model, [&] { session.Sync(Join(Tokens(length), kC)).Check(); }),
              kC.size() + (recurrent() ? length % 50 : 0));
    EXPECT_TRUE(EqualsFresh(session));
  }
}

TEST_P(SharingTest, SyncTakesItsOwnTokensAndAFailureChangesNothing) {
  const Model model = OpenShared();
  Session session = Holding(model, Tokens(20));
  const std::vector<float> logits = LogitsOf(session);
  EXPECT_TRUE(Fails(session.Sync(Join(Tokens(5), std::array{3, 0})), ErrorCode::kNonFinite));
  EXPECT_TRUE(Fails(session.Sync({1, 96}), ErrorCode::kInvalidArgument, "index 1"));
  EXPECT_TRUE(Fails(session.Rewind(21), ErrorCode::kInvalidArgument, "21", "20"));
  EXPECT_EQ(TokensOf(session), Tokens(20));
  EXPECT_EQ(LogitsOf(session), logits);
  EXPECT_EQ(Evaluated(model, [&] { session.Append({4}).Check(); }), 1);

  const std::vector<TokenId> all = TokensOf(session);
  session.Sync(session.Tokens()->subspan(3)).Check();
  EXPECT_EQ(TokensOf(session), std::vector(all.begin() + 3, all.end()));
  EXPECT_TRUE(EqualsFresh(session));
  session.Sync({}).Check();
  EXPECT_EQ(session.size(), 0);
}

TEST_P(SharingTest, RewindGoesAnywhereAndCostsNothingUntilItIsUsed) {
  const Model model = OpenShared({.reuse_prefixes = false, .checkpoint_tokens = 32});
  Session session = Holding(model, Tokens(131));
  for (const std::size_t size : {130, 100, 65, 64, 63, 1}) {
    EXPECT_EQ(Evaluated(model, [&] { session.Rewind(size).Check(); }), 0);
    EXPECT_EQ(Evaluated(model, [&] { EXPECT_TRUE(EqualsFresh(session)); }),
              recurrent() ? size % 32 : 1);
  }
}

TEST_P(SharingTest, ANewSessionReusesWhatLiveAndGoneOnesHaveEvaluated) {
  const Model model = OpenShared({.precision = Precision::kFast});
  const auto generate = [&](Session& session) {
    Sampler sampler = Sampler::Create({.logit_bias = {{0, -INFINITY}}, .seed = 1}).value();
    Generation generation =
        Generation::Start(session, sampler, {.max_tokens = 4, .ignore_eos = true}).value();
    while (!generation.done()) generation.Next().status().Check();
  };
  Session first = Holding(model, Tokens(100));
  generate(first);

  // The same calls give the same bits.
  Session second = Holding(model, Tokens(100));
  EXPECT_EQ(second.counters().tokens_evaluated, 0);
  EXPECT_EQ(second.counters().tokens_reused, 100);
  generate(second);

  // The end of a reply is the end of a turn, but its last token is still pending.
  const std::vector<TokenId> next_turn = Join(TokensOf(first), kC);
  EXPECT_EQ(Holding(model, next_turn).counters().tokens_evaluated, 1 + kC.size());
  EXPECT_EQ(LogitsOf(first), LogitsOf(second));

  first = second.Fork().value();
  first.Clear().Check();
  second.Clear().Check();
  EXPECT_EQ(model.counters().pages_in_use, 0);
  EXPECT_EQ(Holding(model, next_turn).counters().tokens_evaluated, 0);
  model.ClearCache();
  EXPECT_EQ(Holding(model, Tokens(3)).counters().tokens_evaluated, 3);
}

TEST_P(SharingTest, ASharedStartGetsACheckpointWhenItIsFirstSeenAgain) {
  const Model model = OpenShared();
  Holding(model, Join(Tokens(70), kB));
  EXPECT_EQ(Holding(model, Join(Tokens(70), kC)).counters().tokens_reused, recurrent() ? 0 : 70);
  Session third = Holding(model, Join(Tokens(70), std::array{31, 32}));
  EXPECT_EQ(third.counters().tokens_evaluated, 2);
  EXPECT_TRUE(EqualsFresh(third));
}

TEST_P(SharingTest, ASharedStartGetsItsCheckpointWhenItIsSteppedToo) {
  const Model model = OpenShared({.step_tokens = 32});
  Holding(model, Join(Tokens(70), kB));
  Session second = Session::Create(model).value();
  second.Enqueue(Join(Tokens(70), kC)).Check();
  while (!second.ready()) model.Step(std::array{&second}).Check();
  EXPECT_EQ(Holding(model, Join(Tokens(70), std::array{31, 32})).counters().tokens_evaluated, 2);
}

TEST_P(SharingTest, TheSameTokensAfterOtherOnesAreNoHit) {
  const Model model = OpenShared();
  std::vector<TokenId> tokens = Tokens(130);
  Holding(model, tokens);
  tokens[63] = 90;
  Session session = Holding(model, tokens);
  EXPECT_EQ(session.counters().tokens_reused, recurrent() ? 0 : 63);
  EXPECT_TRUE(EqualsFresh(session));
}

TEST_P(SharingTest, PromptsThatArriveTogetherShareTheirStart) {
  const Model model = OpenShared({.step_tokens = 48});
  std::array sessions = {Session::Create(model).value(), Session::Create(model).value(),
                         Session::Create(model).value()};
  sessions[0].Enqueue(Join(Tokens(100), kB)).Check();
  sessions[1].Enqueue(Join(Tokens(100), kC)).Check();
  sessions[2].Enqueue(Join(Tokens(100), kB)).Check();
  while (!std::ranges::all_of(sessions, &Session::ready)) {
    model.Step(std::array{sessions.data(), &sessions[1], &sessions[2]}).Check();
  }
  EXPECT_EQ(model.counters().tokens_evaluated, 100 + kB.size() + kC.size());
  for (Session& session : sessions) EXPECT_TRUE(EqualsFresh(session));
}

TEST_P(SharingTest, RowsWhoseLogitsAreWantedAreEvaluatedAgain) {
  const Model model = OpenShared();
  Holding(model, Tokens(20));
  EXPECT_LT(RelativeError(AllLogits(model, Tokens(20)), AllLogits(oracle_, Tokens(20))), kEqual);
}

TEST_P(SharingTest, WithoutReuseOnlyForksShare) {
  const Model model = OpenShared({.reuse_prefixes = false});
  Session session = Holding(model, Tokens(70));
  EXPECT_EQ(Holding(model, Tokens(70)).counters().tokens_evaluated, 70);
  EXPECT_EQ(model.counters().pages_cached, 0);
  EXPECT_EQ(Evaluated(model, [&] { session.Fork()->Append({3}).Check(); }), 1);
}

TEST_P(SharingTest, ForksCopyAtMostAPageAndGoTheirOwnWays) {
  const Model model = OpenShared();
  std::optional<Session> origin = Holding(model, Tokens(130));
  std::array forks = {origin->Fork().value(), origin->Fork().value(), origin->Fork().value()};
  EXPECT_EQ(model.counters().pages_in_use, 3);
  EXPECT_EQ(LogitsOf(forks[0]), LogitsOf(*origin));
  origin.reset();

  for (int round = 0; round < 2; ++round) {
    for (TokenId i = 0; i < 3; ++i) forks[i].Enqueue({1 + i}).Check();
    model.Step(std::array{forks.data(), &forks[1], &forks[2]}).Check();
    for (Session& fork : forks) EXPECT_TRUE(EqualsFresh(fork));
  }
  EXPECT_EQ(model.counters().pages_in_use, 2 + 3);
  EXPECT_EQ(model.counters().tokens_evaluated, 130 + 2 * 3);
}

TEST_P(SharingTest, CheckpointsKeepToTheirBudgetAndThoseInUseStay) {
  const std::uint64_t each = oracle_.info().checkpoint_bytes / oracle_.info().checkpoints;
  EXPECT_GT(each, oracle_.info().state_bytes);
  const Model model = OpenShared({.checkpoint_bytes = 3 * each - 1});
  EXPECT_EQ(model.info().checkpoints, 2);
  const auto cost = [&](std::size_t seed) {
    return Holding(model, Tokens(4, seed)).counters().tokens_evaluated;
  };
  for (const std::size_t seed : {0, 1, 0, 2}) cost(seed);
  EXPECT_EQ(model.counters().checkpoints, 2);
  EXPECT_EQ(cost(0), 0);
  EXPECT_EQ(cost(1), recurrent() ? 4 : 1);
}

}  // namespace
}  // namespace kimi::test
