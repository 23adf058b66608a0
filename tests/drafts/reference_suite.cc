// Against the outputs of each layout's own training code.
#include <iterator>
#include <numeric>
#include <sstream>

#include "drafts/fixture.h"
#include "encoding/columns.h"
#include "engine/planning/planner.h"
#include "support/npy.h"
#include "support/on_backend.h"

namespace kimi::test {
namespace {

namespace fs = std::filesystem;

std::vector<TokenId> TokensIn(const fs::path& folder) {
  std::istringstream text(ReadFile(folder / "tokens.txt"));
  return {std::istream_iterator<TokenId>{text}, {}};
}

// A draft with no target but the arrays of its case.
class Rig {
 public:
  Rig(const fs::path& folder, Index hidden, const Plan& plan)
      : backend_(CreateBackend(plan).value()),
        spec_{.vocab_size = 512, .hidden_size = hidden, .max_context = kPageTokens},
        on_(*backend_) {
    spec_.layers.resize(9);
    model_ = OpenDraftModel(folder, spec_, TargetMatrix(folder / "target_embed.npy")).value();
    spec_.draft = model_.spec;
    weights_ = {.head = TargetMatrix(folder / "target_lm_head.npy"), .draft = model_.weights};
    for (const MatrixSlot& slot : SlotsOf(weights_)) {
      std::vector<float>& packed = arrays_.emplace_back(PackedBytes(*slot.view) / sizeof(float));
      slot.Replace(on_.Place(Pack(*slot.view, packed.data())));
    }
    backend_->Reserve(spec_, kPageTokens).Check();
    cache_.Reserve(*backend_, Draft::CacheLayers(spec_.draft), 1).Check();
    draft_.emplace(*backend_, spec_, weights_, model_.tables)
        .Reserve({kPageTokens, 1, kPageTokens})
        .Check();
  }

  const DraftSpec& spec() const { return spec_.draft; }

  // `taps` is [position, tap, hidden].
  DraftHeads& Run(std::span<const float> taps, Index position, TokenId anchor) {
    const Index count = std::ssize(spec().taps);
    const Index hidden = spec_.hidden_size;
    std::vector<float*> rows;
    for (Index tap = 0; tap < count; ++tap) {
      std::vector<float> values;
      for (Index at = known_; at < position; ++at) {
        std::ranges::copy(taps.subspan((at * count + tap) * hidden, hidden),
                          std::back_inserter(values));
      }
      rows.push_back(on_.Upload(values));
    }
    const std::vector<TokenId> tokens(position - known_);
    const std::array<PageId, 1> pages = {0};
    const StepSequence step{.tokens = tokens, .first_position = known_, .pages = pages};
    draft_->context()
        .Add(
            {&step, 1}, [&](Index tap) { return rows[tap]; }, cache_.layers())
        .Check();
    known_ = position;
    const DraftBlock block{anchor, position, pages};
    draft_->Forward({{&block, 1}, spec().block_rows(), spec().block}, cache_.layers()).Check();
    return draft_->heads();
  }

  std::vector<float> BaseLogits(Index draft) {
    return on_.Download(draft_->heads().Logits(draft, 0), spec_.vocab_size);
  }

 private:
  Matrix TargetMatrix(const fs::path& path) {
    if (!fs::exists(path)) return {};
    return MakeMatrix(Encoding::kF32, spec_.vocab_size, spec_.hidden_size,
                      arrays_.emplace_back(ReadNpy(path)).data());
  }

  std::unique_ptr<Backend> backend_;
  ModelSpec spec_;
  OnBackend on_;
  std::vector<std::vector<float>> arrays_;
  DraftModel model_;
  ModelWeights weights_;
  PagedCache cache_;
  std::optional<Draft> draft_;
  Index known_ = 0;
};

TEST_P(DraftReferenceTest, EachLayoutMatches) {
  if (!ReferenceData()) GTEST_SKIP() << "no reference data";
  const auto demo = OpenScheduler(DemoModel(), {.device = GetParam(), .context = 64});
  for (const auto& [name, hidden] :
       {std::pair("mla", 128), {"mla-fc-norm", 48}, {"gqa", 48}, {"gqa-window", 64}}) {
    SCOPED_TRACE(name);
    const fs::path folder = *ReferenceData() / "golden/dspark" / name;
    const auto positions = ReadNpy<std::int32_t>(folder / "anchor_positions.npy");
    const auto anchors = ReadNpy<TokenId>(folder / "anchor_tokens.npy");
    Rig rig(folder, hidden, demo->engine().plan());
    std::map<std::string, std::vector<float>> got;
    std::vector<TokenId> tokens;
    for (std::size_t round = 0; round < positions.size(); ++round) {
      DraftHeads& heads =
          rig.Run(ReadNpy(folder / "target_hidden.npy"), positions[round], anchors[round]);
      std::vector<float> logits(512);
      DraftHeads::Choice choice{anchors[round], logits.data()};
      for (Index i = 0; i < rig.spec().block; ++i) {
        std::ranges::copy(heads.Hidden(i, 0), std::back_inserter(got["draft_hidden"]));
        std::ranges::copy(rig.BaseLogits(i), std::back_inserter(got["base_logits"]));
        got["confidence"].push_back(heads.Confidence(i, 0, choice.previous));
        heads.Choose(i, {&choice, 1}).Check();
        std::ranges::copy(logits, std::back_inserter(got["markov_logits"]));
        tokens.push_back(choice.previous = choice.best);
      }
    }
    EXPECT_EQ(tokens, ReadNpy<TokenId>(folder / "draft_tokens.npy"));
    for (const auto& [array, values] : got) {
      EXPECT_LT(RelativeError(values, ReadNpy(folder / (array + ".npy"))), 1e-5) << array;
    }
  }
}

TEST_P(DraftReferenceTest, BothStreamsOfK3AreTapped) {
  if (!ReferenceData()) GTEST_SKIP() << "no reference data";
  const fs::path folder = *ReferenceData() / "golden/k3/cubic";
  std::vector<TokenId> tokens = TokensIn(folder);
  if (GetParam() == Device::kCuda) tokens.resize(8);  // The emulator is slow.
  for (const auto& [stream, name] : {std::pair(DraftStream::kPrefix, "taps.prefix.npy"),
                                     {DraftStream::kAttnRes, "taps.attn_res.npy"}}) {
    const ModelOptions options{.device = GetParam(),
                               .precision = Precision::kExact,
                               .context = 128,
                               .vision = Vision::kOff,
                               .draft = *ReferenceData() / "golden/dspark/mla",
                               .draft_stream = stream};
    Checkpoint checkpoint = OpenCheckpoint(folder).value();
    AddDraft(options, checkpoint).Check();
    const Plan plan =
        ChoosePlan(MeasureModel(checkpoint, CutPortion(checkpoint)), options, Machine::Detect())
            .value();
    const auto shard = Shard::Create(checkpoint, {}, plan, CreateBackend).value();
    shard->Load({}).Check();
    const Buffer memory = shard->AllocateState(SnapshotPool::SnapshotBytes(plan.spec())).value();
    const std::array<PageId, 2> pages = {0, 1};
    const StepSequence step{.tokens = tokens,
                            .pages = pages,
                            .last_logits = memory.as<float>(),
                            .state_after = SnapshotPool::StateIn(memory, plan.spec())};
    std::array<TokenId, 1 + kMostDrafts> best{};
    shard->Step({&step, 1}, best.data(), [] { return false; }).Check();

    const Index hidden = plan.spec().hidden_size;
    const std::vector<float> expected = ReadNpy(folder / name);
    OnBackend on(shard->backend());
    for (Index tap = 0; tap < 3; ++tap) {
      std::vector<float> wanted;
      for (Index row = 0; row < std::ssize(tokens); ++row) {
        std::copy_n(&expected[(3 * row + tap) * hidden], hidden, std::back_inserter(wanted));
      }
      EXPECT_LT(RelativeError(on.Download(shard->taps()[tap], std::ssize(wanted)), wanted), kEqual)
          << name << tap;
    }
  }
}

TEST_P(DraftReferenceTest, ACubicTargetLeadsToTheSameDrafts) {
  if (!ReferenceData()) GTEST_SKIP() << "no reference data";
  const fs::path target = *ReferenceData() / "golden/cubic/mixed-2p5bit";
  const fs::path folder = *ReferenceData() / "golden/dspark/mla";
  const std::vector<TokenId> tokens = TokensIn(target);
  const auto drafts = ReadNpy<TokenId>(folder / "draft_tokens.npy");
  auto positions = ReadNpy<std::int32_t>(folder / "anchor_positions.npy");
  if (GetParam() == Device::kCuda) positions.resize(1);
  Sequence sequence(OpenScheduler(
      target, {.device = GetParam(), .context = 64, .draft = folder, .draft_tokens = 7}));
  auto next = drafts.begin();
  for (const Index position : positions) {
    sequence.Sync(std::span(tokens).first(position)).Check();
    sequence.Defer(tokens[position], {.most = 7});
    sequence.EvaluatePending().Check();
    for (int i = 0; i < 7; ++i) sequence.Defer(*next++);
  }
  EXPECT_EQ(sequence.counters().tokens_accepted, 7 * positions.size());
}

}  // namespace
}  // namespace kimi::test
