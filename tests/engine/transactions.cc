#include "engine/transactions.h"

#include <cmath>
#include <set>

#include "engine/sequence.h"
#include "support/compare.h"
#include "support/status.h"

namespace kimi::test {
namespace {

constexpr Index kStepTokens = 65;  // A GPU launches the first three as they come.
constexpr TinyK3Options kModel{.base = kSmallest,
                               .kda_layers = 0b101,
                               .kda_dim = 16,
                               .residual_block = 2,
                               .routed_size = 8,
                               .index_heads = 4,
                               .index_dim = 8,
                               .top_k = 100};

// A tiny K3.1 whose sequences reuse nothing.
class Bench : public WatchedEngine {
 public:
  explicit Bench(const Target& target)
      : WatchedEngine(
            target, TinyK3(kModel),
            {.step_tokens = kStepTokens, .reuse_prefixes = false, .checkpoint_bytes = 1}) {
    for (Index i = 0; i < 200; ++i) ids_.push_back(static_cast<TokenId>((i * i + i / 7) % 16));
  }

  std::span<const TokenId> tokens() const { return ids_; }
  Sequence NewSequence() const { return Sequence(scheduler); }

  // Those that follow the first `count` tokens, from a run that nothing disturbed.
  std::span<const float> Expected(Index count) {
    if (expected_.empty()) {
      expected_.resize(ids_.size() * kModel.base.vocab);
      NewSequence().Append(ids_, expected_.data()).Check();
    }
    return std::span(expected_).subspan((count - 1) * kModel.base.vocab, kModel.base.vocab);
  }

  void ExpectLogitsOf(Sequence& sequence) {
    EXPECT_LT(RelativeError(sequence.Logits().value(), Expected(sequence.size())), kEqual)
        << "after " << sequence.size() << " tokens";
  }

  void SpoilFreeSlots() const {
    Engine& engine = scheduler->engine();
    const std::vector<float> nans(Decoder::StateBytes(engine.plan().spec()) / sizeof(float), NAN);
    std::vector<SnapshotRef> slots;
    for (Index i = 0; i <= SnapshotPool::kOfOneCall; ++i) {
      slots.push_back(engine.snapshots().Take().value());
      backend->Upload(slots.back()->state, nans.data(), kimi::BytesOf<float>(std::ssize(nans)));
    }
    backend->Fence().Check();
  }

 private:
  std::vector<TokenId> ids_;
  std::vector<float> expected_;
};

// Returns how many tokens were kept, and leaves `sequence` with those.
Index CancelAt(Bench& bench, Sequence& sequence, Index point, float* all_logits) {
  Index operations = 0;
  Index layers_after = 0;
  bench.backend->before_operation = [&](bool marks_layer) {
    if (operations++ == point) sequence.Cancel();
    layers_after += marks_layer && operations > point ? 1 : 0;
  };
  const Status status = sequence.Append(bench.tokens(), all_logits);
  bench.backend->before_operation = nullptr;
  EXPECT_LE(layers_after, 1);
  if (!status.ok()) {
    EXPECT_TRUE(Fails(status, ErrorCode::kCancelled));
  }
  return sequence.size();
}

}  // namespace

void ExpectCancelledPrefillsResume(const Target& target, Index stride) {
  Bench bench(target);
  bench.Expected(1);
  std::vector<Index> points;
  Index operations = 0;
  bench.backend->before_operation = [&](bool marks_layer) {
    if (marks_layer || operations % stride == 0) points.push_back(operations);
    ++operations;
  };
  Sequence undisturbed = bench.NewSequence();
  undisturbed.Append(bench.tokens(), nullptr).Check();

  std::set<Index> sizes;
  std::vector<float> rows(bench.tokens().size() * kModel.base.vocab);
  for (std::size_t i = 0; i < points.size(); ++i) {
    SCOPED_TRACE(testing::Message() << "cancelled at operation " << points[i]);
    Sequence sequence = bench.NewSequence();
    const bool takes_rows = i % 4 == 1;
    const bool looks = i % 3 == 0;
    const Index kept = CancelAt(bench, sequence, points[i], takes_rows ? rows.data() : nullptr);
    sizes.insert(kept / kStepTokens);
    if (kept > 0 && looks) bench.ExpectLogitsOf(sequence);
    ASSERT_TRUE(IsOk(sequence.Append(bench.tokens().subspan(kept), nullptr)));
    bench.ExpectLogitsOf(sequence);
    // The steps are then the same as without the cancellation.
    if (!takes_rows && !looks) {
      EXPECT_THAT(sequence.Logits().value(),
                  testing::ElementsAreArray(undisturbed.Logits().value()));
    }
  }
  EXPECT_THAT(sizes, testing::ElementsAre(0, 1, 2, 3));
}

void ExpectFailedCallsChangeNothing(const Target& target) {
  constexpr Index kBefore = 30;
  Bench bench(target);
  bench.Expected(1);
  Sequence sequence = bench.NewSequence();
  sequence.Append(bench.tokens().first(kBefore - 1), nullptr).Check();
  sequence.Defer(bench.tokens()[kBefore - 1]);

  {
    const SnapshotRef taken = bench.scheduler->engine().snapshots().Take().value();
    bench.backend->out_of_memory = true;
    EXPECT_TRUE(Fails(sequence.Append(bench.tokens().subspan(kBefore), nullptr),
                      ErrorCode::kOutOfMemory, "recurrent state"));
    bench.backend->out_of_memory = false;
    ASSERT_EQ(sequence.size(), kBefore);
  }

  Index failures = 0;
  for (;; ++failures) {
    bench.backend->after_fence = [left = failures]() mutable {
      return left-- == 0 ? Status(ErrorCode::kIo, "planted") : Status();
    };
    const Status status = sequence.Append(bench.tokens().subspan(kBefore), nullptr);
    bench.backend->after_fence = nullptr;
    if (status.ok()) break;
    ASSERT_TRUE(Fails(status, ErrorCode::kIo, "planted"));
    ASSERT_EQ(sequence.size(), kBefore);
    if (failures == 2) bench.ExpectLogitsOf(sequence);
  }
  EXPECT_GE(failures, 3);
  bench.ExpectLogitsOf(sequence);
}

void ExpectSlotsStartClean(const Target& target) {
  Bench bench(target);
  bench.Expected(1);
  Sequence sequence = bench.NewSequence();
  for (const Index first_chunk : {1, 2, 70}) {
    sequence.Clear();
    for (const Index count : {first_chunk, Index{1}, Index{20}}) {
      bench.SpoilFreeSlots();
      sequence.Append(bench.tokens().subspan(sequence.size(), count), nullptr).Check();
      bench.ExpectLogitsOf(sequence);
    }
  }
}

}  // namespace kimi::test
