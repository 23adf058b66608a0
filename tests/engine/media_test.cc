// Encoding that takes many turns. A test makes each piece of it outlast a turn.
#include <deque>
#include <thread>

#include "engine/sequence.h"
#include "engine/watched_engine.h"
#include "support/compare.h"
#include "support/status.h"
#include "support/tiny_tower.h"

namespace kimi::test {
namespace {

constexpr TokenId kPad = 15;

class EncodingTest : public testing::Test {
 protected:
  static WatchedEngine Start() {
    return {CpuTarget(),
            WithTower(TinyK2(kSmallest), {.output = kSmallest.hidden, .placeholder = kPad}),
            {.image_tokens = 16}};
  }

  static std::vector<TokenId> Prompt(Sequence& sequence, std::uint8_t shade = 9) {
    const std::vector<std::uint8_t> pixels(std::size_t{56} * 56 * 3, shade);
    const Media picture = Media::FromPixels({pixels, 56, 56}).value();
    const std::vector<TokenId> tokens = {1, kPad, 2};
    return sequence.Expand(*Expansion::Plan(sequence.plan().vision, tokens, kPad, {&picture, 1}), 0)
        .value();
  }

  static testing::AssertionResult EqualsFresh(Sequence& sequence) {
    const WatchedEngine fresh = Start();
    Sequence alone(fresh.scheduler);
    alone.Append(Prompt(alone), nullptr).Check();
    const double error = RelativeError(*sequence.Logits(), *alone.Logits());
    return error < kEqual ? testing::AssertionSuccess() : testing::AssertionFailure() << error;
  }

  static void OutlastATurn() { std::this_thread::sleep_for(std::chrono::milliseconds(55)); }

  const WatchedEngine tested_ = Start();
  Sequence sequence_{tested_.scheduler};
};

TEST_F(EncodingTest, AFailureInAnyPieceChangesNothing) {
  int failures = 0;
  for (;; ++failures) {
    int fences = 0;
    tested_.backend->after_fence = [&] {
      return fences++ == failures ? Status(ErrorCode::kOutOfMemory, "planted") : Status();
    };
    tested_.scheduler->ClearCache();
    const Status status = sequence_.Append(Prompt(sequence_), nullptr);
    if (status.ok()) break;
    ASSERT_TRUE(Fails(status, ErrorCode::kOutOfMemory, "planted"));
    ASSERT_EQ(sequence_.size(), 0);
  }
  tested_.backend->after_fence = nullptr;
  EXPECT_GE(failures, 8);
  EXPECT_TRUE(EqualsFresh(sequence_));
}

TEST_F(EncodingTest, CancellingStopsTheTowerWhereItIs) {
  int fences = 0;
  tested_.backend->after_fence = [&] {
    if (++fences == 4) {
      sequence_.Cancel();
      OutlastATurn();
    }
    return Status();
  };
  EXPECT_TRUE(Fails(sequence_.Append(Prompt(sequence_), nullptr), ErrorCode::kCancelled));
  EXPECT_EQ(fences, 4);
  EXPECT_EQ(sequence_.size(), 0);

  // Another picture does not wait for it, and does not get its rows.
  Sequence other(tested_.scheduler);
  EXPECT_TRUE(IsOk(other.Append(Prompt(other, 200), nullptr)));
  EXPECT_EQ(tested_.scheduler->counters().media_encoded, 1);
  EXPECT_FALSE(EqualsFresh(other));
  EXPECT_TRUE(IsOk(sequence_.Append(Prompt(sequence_), nullptr)));
  EXPECT_TRUE(EqualsFresh(sequence_));
  tested_.backend->after_fence = nullptr;
}

TEST_F(EncodingTest, AFailureEndsOnlyTheJobWhosePictureItWas) {
  Sequence other(tested_.scheduler);
  other.Enqueue(Prompt(other, 200)).Check();
  sequence_.Enqueue(Prompt(sequence_)).Check();
  int fences = 0;
  tested_.backend->after_fence = [&] {
    return ++fences == 3 ? Status(ErrorCode::kOutOfMemory, "planted") : Status();
  };
  const std::array jobs = {other.BeginJob(), sequence_.BeginJob()};
  tested_.scheduler->Run(jobs, Scheduler::Until::kDone);
  tested_.backend->after_fence = nullptr;
  EXPECT_TRUE(Fails(other.EndJob(), ErrorCode::kOutOfMemory, "planted"));
  EXPECT_TRUE(IsOk(sequence_.EndJob()));
  EXPECT_TRUE(EqualsFresh(sequence_));
}

TEST_F(EncodingTest, APictureDoesNotWaitForAllOfAnothersMany) {
  Sequence other(tested_.scheduler);
  for (std::uint8_t shade = 100; shade < 106; ++shade) other.Enqueue(Prompt(other, shade)).Check();
  sequence_.Enqueue(Prompt(sequence_)).Check();
  const std::array jobs = {other.BeginJob(), sequence_.BeginJob()};
  tested_.scheduler->Run(jobs, Scheduler::Until::kProgress);
  EXPECT_TRUE(IsOk(other.EndJob()));
  EXPECT_TRUE(IsOk(sequence_.EndJob()));
  EXPECT_TRUE(sequence_.ready());
  EXPECT_EQ(tested_.scheduler->counters().media_encoded, 2);
}

TEST_F(EncodingTest, JobsThatComeAndGoDoNotUndoEachOthersWork) {
  std::deque<Sequence> many;
  for (std::uint8_t shade = 0; shade < 12; ++shade) {
    Sequence& one = many.emplace_back(tested_.scheduler);
    one.Enqueue(Prompt(one, shade)).Check();
  }
  tested_.backend->after_fence = [] { return OutlastATurn(), Status(); };
  for (Sequence& one : many) {
    sequence_.Defer(1);
    const std::array jobs = {one.BeginJob(), sequence_.BeginJob()};
    tested_.scheduler->Run(jobs, Scheduler::Until::kProgress);
    EXPECT_TRUE(IsOk(one.EndJob()));
    EXPECT_TRUE(IsOk(sequence_.EndJob()));
  }
  tested_.backend->after_fence = nullptr;
  EXPECT_GE(tested_.scheduler->counters().media_encoded, 1);
}

TEST_F(EncodingTest, OthersDecodeMeanwhile) {
  Sequence talker(tested_.scheduler);
  sequence_.Enqueue(Prompt(sequence_)).Check();
  tested_.backend->after_fence = [] { return OutlastATurn(), Status(); };
  for (TokenId token = 0; token < 3; ++token) {
    talker.Defer(token);
    const std::array jobs = {sequence_.BeginJob(), talker.BeginJob()};
    tested_.scheduler->Run(jobs, Scheduler::Until::kProgress);
    EXPECT_TRUE(IsOk(sequence_.EndJob()));
    EXPECT_TRUE(IsOk(talker.EndJob()));
    EXPECT_TRUE(talker.ready());
    EXPECT_FALSE(sequence_.ready());
  }
  tested_.backend->after_fence = nullptr;
  EXPECT_TRUE(EqualsFresh(sequence_));
  EXPECT_EQ(tested_.scheduler->counters().media_encoded, 1);
}

}  // namespace
}  // namespace kimi::test
