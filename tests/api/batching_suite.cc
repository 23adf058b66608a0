#include <array>
#include <random>
#include <thread>

#include "api/sharing.h"

namespace kimi::test {
namespace {

std::vector<Session*> PointersTo(std::span<Session> sessions) {
  std::vector<Session*> pointers;
  for (Session& session : sessions) pointers.push_back(&session);
  return pointers;
}

TEST_P(SharingTest, SequencesThatJoinAndLeaveABatchEqualTheirSoloRuns) {
  const std::size_t passes = GetParam().stages > 1 ? 2 * GetParam().stages : 1;
  const Model model = OpenShared({.step_tokens = 32 / passes});
  const std::array<std::size_t, 5> lengths = {9, 130, 1, 3, 2};
  std::vector<Session> sessions;
  std::array<std::size_t, 5> decoded{};
  std::size_t most_ready = 0;
  // One joins before each step, and leaves when it has decoded four tokens.
  for (std::size_t left = 0; left < lengths.size();) {
    if (const std::size_t i = sessions.size(); i < lengths.size()) {
      sessions.push_back(Session::Create(model).value());
      sessions[i].Enqueue(Tokens(lengths[i], i)).Check();
    }
    const std::uint64_t steps = model.counters().steps;
    EXPECT_LE(Evaluated(model, [&] { model.Step(PointersTo(sessions)).Check(); }), 32);
    ASSERT_EQ(model.counters().steps, steps + 1);

    std::size_t ready = 0;
    for (std::size_t i = 0; i < sessions.size(); ++i) {
      // The long prompt holds nobody up.
      EXPECT_TRUE(sessions[i].ready() || sessions[i].size() == 0 || sessions[i].size() == 130);
      if (!sessions[i].ready()) continue;
      ++ready;
      EXPECT_TRUE(EqualsFresh(sessions[i]));
      if (decoded[i]++ < 4) {
        sessions[i].Enqueue({static_cast<TokenId>(1 + i)}).Check();
      } else {
        sessions[i].Clear().Check();
        ++left;
      }
    }
    most_ready = std::max(most_ready, ready);
  }
  EXPECT_GE(most_ready, 4);
  EXPECT_EQ(model.counters().tokens_evaluated, 145 + 5 * 4);
}

TEST_P(SharingTest, SessionsBeyondTheBoundTakeTurns) {
  const Model model = OpenShared({.running_sessions = 2});
  std::array sessions = {Holding(model, Tokens(1, 0)), Holding(model, Tokens(1, 1)),
                         Holding(model, Tokens(1, 2))};
  for (int step = 0; step < 6; ++step) {
    for (Session& session : sessions) {
      if (session.ready()) session.Enqueue({7}).Check();
    }
    EXPECT_EQ(Evaluated(model, [&] { model.Step(PointersTo(sessions)).Check(); }), 2);
  }
  for (Session& session : sessions) EXPECT_GE(session.counters().tokens_evaluated, 1 + 3);
}

TEST_P(SharingTest, OneSessionsFailureLeavesTheOthers) {
  for (const Precision precision : {Precision::kExact, Precision::kFast}) {
    // The victim's rows go into the page that the first bystander is reading.
    const auto run = [&](TokenId token) {
      const Model model = OpenShared({.precision = precision});
      Session origin = Holding(model, Tokens(10));
      std::array sessions = {origin.Fork().value(), origin.Fork().value(),
                             Session::Create(model).value(), origin.Fork().value()};
      sessions[0].Enqueue({4, token, 5}).Check();
      sessions[1].Enqueue({6}).Check();
      sessions[2].Enqueue(Tokens(20, 1)).Check();
      sessions[3].Enqueue({6, 6}).Check();
      sessions[3].Cancel();
      std::array<Status, 4> results;
      model.Step(PointersTo(sessions), results).Check();
      EXPECT_TRUE(Fails(results[0], token == 0 ? ErrorCode::kNonFinite : ErrorCode::kOk));
      EXPECT_TRUE(Fails(results[3], ErrorCode::kCancelled));
      EXPECT_EQ(sessions[3].size(), 12);
      EXPECT_TRUE(sessions[1].ready() && sessions[2].ready() && !sessions[3].ready());

      // Nothing that the failure left behind is used again.
      origin.Append({4}).Check();
      sessions[0].Rewind(11).Check();
      if (precision == Precision::kExact) {
        EXPECT_TRUE(EqualsFresh(origin));
        for (Session& session : sessions) EXPECT_TRUE(EqualsFresh(session));
      }
      return std::pair(LogitsOf(sessions[1]), LogitsOf(sessions[2]));
    };
    const auto [one, other] = run(0);
    const auto [clean_one, clean_other] = run(9);
    // The victim's routing decides how many rows an expert has, and with that the order of sums.
    const double limit = precision == Precision::kExact ? kEqual : 0.02;
    EXPECT_LT(RelativeError(one, clean_one), limit);
    EXPECT_LT(RelativeError(other, clean_other), limit);
  }
}

TEST_P(SharingTest, AStepChecksItsSessions) {
  const Model model = OpenShared();
  Session session = Session::Create(model).value();
  Session foreign = Session::Create(oracle_).value();
  session.Enqueue({0}).Check();
  const auto invalid = ErrorCode::kInvalidArgument;
  std::array<Status, 2> results;
  EXPECT_TRUE(Fails(model.Step(std::array{&session, &session}), invalid, "twice"));
  EXPECT_TRUE(Fails(model.Step(std::array{&session, &foreign}), invalid, "1", "another model"));
  EXPECT_TRUE(Fails(model.Step(std::array<Session*, 1>{}), invalid, "null"));
  EXPECT_TRUE(Fails(model.Step(std::array{&session}, results), invalid, "2 results"));
  EXPECT_TRUE(IsOk(model.Step({})));
  EXPECT_EQ(model.counters().steps, 0);
  EXPECT_TRUE(Fails(model.Step(std::array{&session}), ErrorCode::kNonFinite));
}

TEST_P(SharingTest, CachedPrefixesGoFirstAndThenIdleSessions) {
  const Model model = OpenShared({.context = 192, .cache_tokens = 256});
  Session idle = Holding(model, Tokens(100, 0));
  const std::vector<float> logits = LogitsOf(idle);
  Holding(model, Tokens(70, 1));
  EXPECT_EQ(model.counters().pages_in_use, 2);
  EXPECT_EQ(model.counters().pages_cached, 2);

  Session busy = Holding(model, Tokens(120, 2));
  EXPECT_EQ(model.counters().preemptions, 0);
  busy.Append(Tokens(10)).Check();
  EXPECT_EQ(model.counters().preemptions, 1);
  EXPECT_EQ(Evaluated(model, [&] { EXPECT_EQ(LogitsOf(idle), logits); }), 0);

  // Its first page has survived, but only a checkpoint would make that of use to KDA.
  EXPECT_EQ(Evaluated(model, [&] { idle.Append({3}).Check(); }), recurrent() ? 101 : 37);
  EXPECT_TRUE(EqualsFresh(idle));
  EXPECT_TRUE(EqualsFresh(busy));
}

TEST_P(SharingTest, APromptWaitsForSessionsThatAreDecoding) {
  const Model model = OpenShared({.context = 128, .cache_tokens = 128});
  std::array sessions = {Session::Create(model).value(), Holding(model, Tokens(5, 0))};
  sessions[0].Enqueue(Tokens(70, 1)).Check();
  for (int i = 0; i < 3; ++i) {
    sessions[1].Enqueue({2}).Check();
    EXPECT_EQ(Evaluated(model, [&] { model.Step(PointersTo(sessions)).Check(); }), 1);
  }
  EXPECT_EQ(model.counters().preemptions, 0);
  EXPECT_EQ(Evaluated(model, [&] { model.Step(PointersTo(sessions)).Check(); }), 70);
  EXPECT_TRUE(EqualsFresh(sessions[0]));
}

TEST_P(SharingTest, PromptsThatDoNotFitTogetherEndEvenIfTheyAreSteppedInTurn) {
  const Model model = OpenShared({.cache_tokens = 128, .step_tokens = 16});
  std::array sessions = {Session::Create(model).value(), Session::Create(model).value()};
  sessions[0].Enqueue(Tokens(70, 0)).Check();
  sessions[1].Enqueue(Tokens(70, 1)).Check();
  for (int round = 0; round < 10; ++round) {
    for (Session& session : sessions) model.Step(std::array{&session}).Check();
  }
  for (Session& session : sessions) {
    EXPECT_TRUE(session.ready());
    EXPECT_TRUE(EqualsFresh(session));
  }
}

TEST_P(SharingTest, NewPromptsOfOneTokenDoNotOvertakeOneThatWaitsForPages) {
  const Model model = OpenShared({.cache_tokens = 128});
  std::array sessions = {Session::Create(model).value(), Holding(model, Tokens(5, 0)),
                         Session::Create(model).value()};
  sessions[0].Enqueue(Tokens(70, 1)).Check();
  sessions[1].Enqueue({2}).Check();
  sessions[2].Enqueue({9}).Check();
  model.Step(PointersTo(sessions)).Check();
  EXPECT_TRUE(!sessions[0].ready() && sessions[1].ready() && !sessions[2].ready());
  model.Step(PointersTo(sessions)).Check();
  EXPECT_TRUE(sessions[0].ready());
}

TEST_P(SharingTest, OneSessionCanFillThePoolAndNoMore) {
  const Model model = OpenShared({.cache_tokens = 128});
  Session session = Holding(model, Tokens(128));
  Session fork = session.Fork().value();
  EXPECT_TRUE(Fails(fork.Sync(Tokens(129)), ErrorCode::kContextFull, "129", "128", "larger cache"));
  // There is no page to copy to.
  fork.Sync(Join(Tokens(120), Tokens(8, 1))).Check();
  EXPECT_TRUE(EqualsFresh(fork));
  session.Rewind(127).Check();
  EXPECT_TRUE(EqualsFresh(session));
}

TEST_P(SharingTest, ThreadsThatDoEverythingAtOnceEqualTheirSoloRuns) {
  const Model model = OpenShared({.threads = 2,
                                  .context = 128,
                                  .cache_tokens = 256,
                                  .step_tokens = 24,
                                  .checkpoint_tokens = 32});
  const int moves = GetParam().device == Device::kCuda ? 8 : 150;
  const auto work = [&](unsigned seed) {
    std::mt19937 random(seed);
    Session session = Session::Create(model).value();
    for (int move = 0; move < moves; ++move) {
      session.Sync(Join(Tokens(random() % 90), Tokens(1 + random() % 5, random() % 3))).Check();
      switch (random() % 5) {
        case 0:
          session = session.Fork().value();
          break;
        case 1:
          session.RestoreFromMemory(session.SaveToMemory().value()).Check();
          break;
        case 2:
          EXPECT_TRUE(Fails(session.Append({1, 0}), ErrorCode::kNonFinite));
          break;
        case 3:
          model.ClearCache();
          break;
        default:
          session.Enqueue({2, 3}).Check();
          model.Step(std::array{&session}).Check();
      }
      session.Append({5}).Check();
      EXPECT_TRUE(EqualsFresh(session));
      EXPECT_LE(model.counters().pages_in_use, 4);
    }
  };
  {
    const std::array threads = {std::jthread(work, 1), std::jthread(work, 2), std::jthread(work, 3),
                                std::jthread(work, 4)};
  }
  model.ClearCache();
  EXPECT_EQ(model.counters().pages_free, 4);
}

}  // namespace
}  // namespace kimi::test
