// Threads that meet in the scheduler. A test holds a step until the others are in the queue.
#include <array>
#include <cstring>
#include <thread>

#include "engine/sequence.h"
#include "engine/watched_engine.h"
#include "support/compare.h"
#include "support/status.h"

namespace kimi::test {
namespace {

std::vector<TokenId> Tokens(Index count, Index seed) {
  std::vector<TokenId> tokens(count);
  for (Index i = 0; i < count; ++i) tokens[i] = static_cast<TokenId>((i * i / 3 + seed) % 16);
  return tokens;
}

SafetensorsModel Recurrent() {
  return TinyK3(
      {.base = kSmallest, .kda_layers = 0b101, .kda_dim = 8, .routed_size = 8, .top_k = 0});
}

class SchedulerTest : public testing::Test {
 protected:
  void Start(const ModelOptions& options) {
    tested_ = std::make_unique<WatchedEngine>(CpuTarget(), Recurrent(), options);
  }

  Sequence& NewSequence() {
    return *sequences_.emplace_back(std::make_unique<Sequence>(tested_->scheduler));
  }

  ModelCounters Counters() const { return tested_->scheduler->counters(); }

  void AwaitQueue(std::size_t length) const {
    while (Counters().sessions_waiting < length) std::this_thread::yield();
  }

  // Runs each call on a thread of its own. All are in the queue, in this order, before any starts.
  // `during` is then called before each operation, with the number of the step from 0.
  std::vector<Status> Together(
      const std::vector<std::function<Status()>>& calls,
      const std::function<void(Index)>& during = [](Index) {}) {
    std::vector<Status> results(calls.size());
    std::vector<std::jthread> threads;
    const std::uint64_t first_step = Counters().steps + 1;
    tested_->backend->before_operation = [&](bool /*marks_layer*/) {
      const std::uint64_t step = Counters().steps;
      if (step >= first_step) return during(static_cast<Index>(step - first_step));
      for (std::size_t i = threads.size(); i < calls.size(); ++i) {
        threads.emplace_back([&, i] { results[i] = calls[i](); });
        AwaitQueue(i + 1);
      }
    };
    Sequence(tested_->scheduler).Append(Tokens(1, 15), nullptr).Check();
    threads.clear();
    tested_->backend->before_operation = nullptr;
    return results;
  }

  static std::function<Status()> Appending(Sequence& sequence, Index count, Index seed) {
    return [=, &sequence] { return sequence.Append(Tokens(count, seed), nullptr); };
  }

  void ExpectAllEqualFreshRuns() {
    const WatchedEngine oracle(CpuTarget(), Recurrent(), {.reuse_prefixes = false});
    for (const auto& sequence : sequences_) {
      if (sequence->size() == 0) continue;
      Sequence fresh(oracle.scheduler);
      fresh.Append(sequence->tokens(), nullptr).Check();
      EXPECT_LT(RelativeError(sequence->Logits().value(), fresh.Logits().value()), kEqual);
    }
  }

  std::unique_ptr<WatchedEngine> tested_;
  std::vector<std::unique_ptr<Sequence>> sequences_;
};

TEST_F(SchedulerTest, CallsFromManyThreadsShareAStep) {
  Start({});
  std::vector<std::function<Status()>> calls;
  for (const Index count : {1, 2, 3, 9, 130})
    calls.push_back(Appending(NewSequence(), count, count));
  const auto results = Together(calls, [&](Index) { EXPECT_EQ(Counters().sessions_running, 5); });
  for (const Status& status : results) EXPECT_TRUE(IsOk(status));
  EXPECT_EQ(Counters().steps, 2);
  ExpectAllEqualFreshRuns();
}

TEST_F(SchedulerTest, NoMoreSessionsRunThanAreAllowed) {
  Start({.running_sessions = 2});
  std::vector<std::function<Status()>> calls;
  for (const Index seed : {0, 1, 2, 3, 4}) calls.push_back(Appending(NewSequence(), 5, seed));
  Together(calls, [&](Index step) {
    EXPECT_EQ(Counters().sessions_running, step < 2 ? 2 : 1);
    EXPECT_EQ(Counters().sessions_waiting, std::max<Index>(3 - 2 * step, 0));
  });
  ExpectAllEqualFreshRuns();
}

TEST_F(SchedulerTest, OnlyOtherThreadsSpareASessionBetweenTwoOfItsTokens) {
  Start({.context = 64, .cache_tokens = 64});
  PagePool pool(tested_->scheduler->engine());
  Track generating;
  Track prompt;
  pool.Add(generating);
  pool.Add(prompt);
  const auto takes_the_page = [&](Track& track) {
    const bool reserved = pool.Reserve(track, 1).value();
    if (reserved) {
      pool.tree().Commit(track.path, Tokens(1, &track == &prompt ? 1 : 2));
      pool.tree().EndWrite(track.path);
    }
    return reserved;
  };
  const auto displaces = [&](std::thread::id caller, std::chrono::hours expected_in) {
    pool.Clear(prompt);
    EXPECT_TRUE(takes_the_page(generating));
    generating.caller = caller;
    generating.expected_by = std::chrono::steady_clock::now() + expected_in;
    return takes_the_page(prompt);
  };
  const std::thread::id another = std::this_thread::get_id();
  EXPECT_TRUE(displaces(prompt.caller, std::chrono::hours(1)));
  EXPECT_TRUE(displaces(another, std::chrono::hours(0)));
  EXPECT_FALSE(displaces(another, std::chrono::hours(1)));
  pool.Remove(generating);
  pool.Remove(prompt);
}

TEST_F(SchedulerTest, ACallThatTheCacheAnswersNeedsNoPlaceInAStep) {
  Start({.step_tokens = 10, .running_sessions = 1});
  NewSequence().Append(Tokens(5, 1), nullptr).Check();
  Together({Appending(NewSequence(), 30, 0), Appending(NewSequence(), 5, 1)},
           [&](Index) { EXPECT_EQ(Counters().sessions_waiting, 0); });
  ExpectAllEqualFreshRuns();
}

TEST_F(SchedulerTest, CancellingOneInMidStepLeavesTheOthers) {
  Start({.step_tokens = 20});
  Sequence& cancelled = NewSequence();
  const auto results =
      Together({Appending(cancelled, 50, 0), Appending(NewSequence(), 50, 1)}, [&](Index step) {
        if (step == 1) cancelled.Cancel();
      });
  EXPECT_TRUE(Fails(results[0], ErrorCode::kCancelled));
  EXPECT_EQ(cancelled.size(), 20);
  EXPECT_TRUE(IsOk(results[1]));
  EXPECT_EQ(Counters().tokens_evaluated, 1 + 20 + 50);
  ExpectAllEqualFreshRuns();
}

TEST_F(SchedulerTest, ACallWaitsForPagesAndCanBeCancelledMeanwhile) {
  Start({.context = 192, .cache_tokens = 256, .step_tokens = 50});
  Sequence& cancelled = NewSequence();
  Sequence& patient = NewSequence();
  const auto results = Together(
      {Appending(NewSequence(), 150, 0), Appending(cancelled, 100, 1), Appending(patient, 100, 2)},
      [&](Index step) {
        EXPECT_EQ(Counters().sessions_running, 1);
        EXPECT_EQ(Counters().sessions_waiting, step == 0 ? 2 : step < 3 ? 1 : 0);
        if (step == 0) cancelled.Cancel();
      });
  EXPECT_TRUE(Fails(results[1], ErrorCode::kCancelled));
  EXPECT_EQ(patient.size(), 100);
  ExpectAllEqualFreshRuns();
}

TEST_F(SchedulerTest, ACallWaitsForASaveThatHoldsThePages) {
  Start({.context = 128, .cache_tokens = 128});
  Sequence& saving = NewSequence();
  Sequence& waiting = NewSequence();
  saving.Append(Tokens(100, 0), nullptr).Check();

  struct SlowSink : ByteSink {
    Status Begin(Index /*bytes*/) override { return meanwhile(), Status(); }
    Status Write(std::span<const std::byte> bytes) override { return all.Write(bytes); }
    std::function<void()> meanwhile;
    MemorySink all;
  } sink;
  MemorySink undisturbed;
  saving.Save({}, undisturbed).Check();
  std::jthread other;
  sink.meanwhile = [&] {
    other = std::jthread([&] { EXPECT_TRUE(IsOk(waiting.Append(Tokens(100, 1), nullptr))); });
    AwaitQueue(1);
  };
  saving.Save({}, sink).Check();
  other.join();
  EXPECT_EQ(sink.all.bytes, undisturbed.bytes);
  ExpectAllEqualFreshRuns();
}

TEST_F(SchedulerTest, CheckpointsGiveWayAndThenSessionsTakeTurnsWhenMemoryIsShort) {
  Start({});
  Sequence& first = NewSequence();
  first.Append(Tokens(5, 0), nullptr).Check();
  first.Append(Tokens(5, 0), nullptr).Check();
  ASSERT_EQ(Counters().checkpoints, 2);

  tested_->backend->out_of_memory = true;
  Sequence& second = NewSequence();
  second.Append(Tokens(5, 1), nullptr).Check();
  for (int round = 0; round < 3; ++round) {
    first.Defer(1);
    second.Defer(2);
    const std::array jobs = {first.BeginJob(), second.BeginJob()};
    tested_->scheduler->Run(jobs, Scheduler::Until::kProgress);
    EXPECT_TRUE(IsOk(first.EndJob()));
    EXPECT_TRUE(IsOk(second.EndJob()));
    EXPECT_TRUE(first.ready() && !second.ready());
    EXPECT_TRUE(IsOk(second.EvaluatePending()));
  }
  ExpectAllEqualFreshRuns();
}

TEST_F(SchedulerTest, AWholeFileOfANewerVersionIsNotCalledDamaged) {
  Start({});
  MemorySink sink;
  NewSequence().Save({}, sink).Check();
  sink.bytes[8] = std::byte{4};
  const std::span body = std::span(sink.bytes).first(sink.bytes.size() - sizeof(Checksum::Digest));
  Checksum checksum;
  checksum.Add(body);
  const Checksum::Digest digest = checksum.Finish();
  std::memcpy(body.data() + body.size(), &digest, sizeof(digest));

  const MemorySource source(sink.bytes);
  EXPECT_TRUE(Fails(SavedSession::Open(tested_->scheduler->engine(), source).status(),
                    ErrorCode::kUnsupported, "version 4"));
}

TEST_F(SchedulerTest, DataThatChangesBetweenItsCheckAndItsUseIsRefused) {
  Start({});
  Sequence& sequence = NewSequence();
  sequence.Append(Tokens(9, 0), nullptr).Check();
  MemorySink sink;
  sequence.Save({}, sink).Check();
  sequence.Sync(Tokens(7, 1)).Check();

  const MemorySource source(sink.bytes);
  const SavedSession saved = SavedSession::Open(tested_->scheduler->engine(), source).value();
  sink.bytes[sink.bytes.size() - 20] ^= std::byte{1};
  EXPECT_TRUE(Fails(sequence.Restore(saved), ErrorCode::kDataLoss, "changed"));
  EXPECT_THAT(sequence.tokens(), testing::ElementsAreArray(Tokens(7, 1)));
  sequence.Append(Tokens(1, 0), nullptr).Check();
  ExpectAllEqualFreshRuns();
}

}  // namespace
}  // namespace kimi::test
