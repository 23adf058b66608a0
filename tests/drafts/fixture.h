// Drafts never make the output wrong, so these tests look below the API, at the drafts themselves.
#pragma once

#include <ostream>

#include "engine/planning/draft_options.h"
#include "engine/sequence.h"
#include "support/compare.h"
#include "support/files.h"
#include "support/status.h"
#include "support/tiny_draft.h"

namespace kimi::test {

inline constexpr double kEqual = 1e-4;

// In exact precision, unless `options` says otherwise.
inline std::shared_ptr<Scheduler> OpenScheduler(const std::filesystem::path& path,
                                                ModelOptions options) {
  if (options.precision == Precision::kAuto) options.precision = Precision::kExact;
  Checkpoint checkpoint = OpenCheckpoint(path).value();
  AddDraft(options, checkpoint).Check();
  return std::make_shared<Scheduler>(Engine::Create(std::move(checkpoint), options).value());
}

class DraftReferenceTest : public testing::TestWithParam<Device> {};

struct DraftCase {
  Device device;
  bool recurrent;
  DraftLayout layout;
  std::size_t width = 1;
  std::size_t stages = 1;
  std::int64_t draft_heads = 2;
  std::int64_t kda_dim = 8;  // From 16, a layer's records fit in its state.

  friend void PrintTo(const DraftCase& each, std::ostream* out) {
    *out << (each.recurrent ? "K3" : "K2")
         << std::array{"Mla", "DFlash", "Windowed"}[static_cast<int>(each.layout)]
         << each.draft_heads << "On" << each.width << "By" << each.stages;
  }
};

class DraftSequenceTest : public testing::TestWithParam<DraftCase> {
 protected:
  static constexpr Index kDrafts = 4;
  static constexpr Index kVocab = TinyOptions().vocab;

  // What a step with drafts gave.
  struct Drafted {
    std::vector<TokenId> tokens;
    std::vector<float> probabilities;
  };

  void SetUp() override;

  std::shared_ptr<Scheduler> Open(ModelOptions options = {}) const;
  std::shared_ptr<Scheduler> OpenOracle(ModelOptions options = {}) const;
  static std::vector<TokenId> Tokens(Index count, Index seed = 0);

  static void Wish(Sequence& sequence, TokenId anchor);
  static Drafted DraftsOf(const Sequence& sequence);
  static Drafted Draft(Sequence& sequence, TokenId anchor);

  // Against its tokens in one piece, alone on the reference device.
  testing::AssertionResult LogitsEqualFresh(Sequence& sequence);
  testing::AssertionResult DraftsEqualFresh(const Sequence& sequence);

  TempDir dir_;
  std::shared_ptr<Scheduler> oracle_;
  double limit_ = kEqual;
};

}  // namespace kimi::test
