#include "sampling/verification.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "sampling/token_sampler.h"
#include "support/compare.h"
#include "support/npy.h"

namespace kimi::test {
namespace {

using enum DraftVerify;

TEST(Verification, BothRulesMatchTheReference) {
  if (!ReferenceData()) GTEST_SKIP() << "no reference data";
  const std::filesystem::path folder = *ReferenceData() / "golden/dspark/verify";
  constexpr std::size_t kDrafts = 7;
  constexpr std::size_t kVocab = 12;
  const auto p = ReadNpy(folder / "target_probs.npy");
  const auto q = ReadNpy(folder / "draft_probs.npy");
  const auto tokens = ReadNpy<TokenId>(folder / "draft_tokens.npy");
  const auto floats = ReadNpy(folder / "uniforms.npy");
  const std::vector<double> uniforms(floats.begin(), floats.end());
  for (const auto& [rule, name] :
       {std::pair<DraftVerify, std::string>(kStandard, "standard"), {kBlock, "block"}}) {
    const auto accepted = ReadNpy<std::int32_t>(folder / (name + "_accepted.npy"));
    const auto next = ReadNpy(folder / (name + "_next_probs.npy"));
    ASSERT_EQ(accepted.size(), 48);
    for (std::size_t i = 0; i < accepted.size(); ++i) {
      const auto target = [&](Index row) {
        return std::span(p).subspan((i * (kDrafts + 1) + row) * kVocab, kVocab);
      };
      Verifier verifier;
      const Verdict verdict =
          verifier.Judge(rule,
                         {std::span(tokens).subspan(i * kDrafts, kDrafts),
                          std::span(q).subspan(i * kDrafts * kVocab, kDrafts * kVocab)},
                         std::span(uniforms).subspan(i * kDrafts, kDrafts), target);
      EXPECT_EQ(verdict.accepted, accepted[i]) << name << i;
      const std::span weights =
          verdict.residual.empty() ? target(verdict.accepted) : verdict.residual;
      std::vector<float> closing(weights.begin(), weights.end());
      const float sum = std::reduce(closing.begin(), closing.end());
      for (float& weight : closing) weight /= sum;
      EXPECT_LT(RelativeError(closing, std::span(next).subspan(i * kVocab, kVocab)), 1e-5)
          << name << i;
    }
  }
}

// Two Markov chains over three tokens, by the token before.
using Chain = std::array<std::array<float, 3>, 3>;
constexpr Chain kTarget = {{{0.1F, 0.45F, 0.45F}, {0.7F, 0.1F, 0.2F}, {0.3F, 0.3F, 0.4F}}};
constexpr Chain kDraft = {{{0.6F, 0.35F, 0.05F}, {0.3F, 0.3F, 0.4F}, {0.2F, 0.7F, 0.1F}}};

enum class Noise {
  kFresh,
  kSharedGumbel,  // The closing token is drawn with the noise of the draft that it replaces.
  kByPosition,    // Each purpose has its own, but it is the same whenever a position is met again.
};

// Generates with drafts, as the engine does but for where its random numbers come from.
class Generator {
 public:
  Generator(DraftVerify rule, Noise noise, bool trims)
      : rule_(rule), noise_(noise), trims_(trims) {}

  // The first tokens after a 0, as a number in base 3.
  int Generate(Index length) {
    seed_ = fresh_.Bits();
    std::vector<TokenId> tokens = {0};
    while (std::ssize(tokens) <= length) Round(tokens);
    return std::accumulate(&tokens[1], &tokens[length] + 1, 0,
                           [](int sum, TokenId token) { return 3 * sum + token; });
  }

  double acceptance() const {
    return static_cast<double>(accepted_) / static_cast<double>(rounds_);
  }

 private:
  enum Purpose { kDrafting, kJudging, kClosing };

  Random StreamFor(Purpose purpose, std::size_t position) {
    if (noise_ == Noise::kFresh) return Random(fresh_.Bits());
    if (noise_ == Noise::kByPosition) return Random(Random(seed_ + 3 * position + purpose).Bits());
    return Random(Random(round_seed_ + 3 * position + (purpose == kJudging ? 1 : 0)).Bits());
  }

  TokenId Draw(std::span<const float> weights, Random random) const {
    if (noise_ == Noise::kFresh) return static_cast<TokenId>(DrawWeighted(weights, random));
    std::array<double, 3> scores{};
    for (std::size_t i = 0; i < 3; ++i) scores[i] = weights[i] / -std::log(random.Uniform());
    return static_cast<TokenId>(std::ranges::max_element(scores) - scores.begin());
  }

  void Round(std::vector<TokenId>& tokens) {
    round_seed_ = fresh_.Bits();
    const std::size_t first = tokens.size();
    std::vector<float> q;
    std::vector<double> uniforms;
    // Trimming by confidence ends a block for the sake of the drafts so far.
    while (uniforms.size() < 3 && !(trims_ && !uniforms.empty() && tokens.back() == 1)) {
      const auto& row = kDraft[tokens.back()];
      q.insert(q.end(), row.begin(), row.end());
      uniforms.push_back(1 - StreamFor(kJudging, tokens.size()).Uniform());
      tokens.push_back(Draw(row, StreamFor(kDrafting, tokens.size())));
    }
    const auto target = [&](Index row) {
      return std::span<const float>(kTarget[tokens[first - 1 + row]]);
    };
    const Verdict verdict =
        verifier_.Judge(rule_, {std::span(tokens).subspan(first), q}, uniforms, target);
    tokens.resize(first + verdict.accepted);
    tokens.push_back(Draw(verdict.residual.empty() ? target(verdict.accepted) : verdict.residual,
                          StreamFor(kClosing, tokens.size())));
    accepted_ += verdict.accepted;
    ++rounds_;
  }

  DraftVerify rule_;
  Noise noise_;
  bool trims_;
  Random fresh_{1};
  std::uint64_t seed_ = 0;
  std::uint64_t round_seed_ = 0;
  Verifier verifier_;
  Index accepted_ = 0;
  Index rounds_ = 0;
};

// Of the first four tokens, against the target's distribution: 80 degrees of freedom.
double ChiSquare(Generator& generator) {
  constexpr int kTrials = 100000;
  std::array<int, 81> counts{};
  for (int i = 0; i < kTrials; ++i) ++counts[generator.Generate(4)];
  double sum = 0;
  for (int cell = 0; cell < 81; ++cell) {
    double expected = kTrials;
    for (int place = 27, before = 0; place > 0; before = cell / place % 3, place /= 3) {
      expected *= kTarget[before][cell / place % 3];
    }
    sum += std::pow(counts[cell] - expected, 2) / expected;
  }
  return sum;
}

constexpr double kOneInAThousand = 124.8;

TEST(Verification, BothRulesKeepTheTargetsDistribution) {
  for (const bool trims : {false, true}) {
    Generator standard(kStandard, Noise::kFresh, trims);
    Generator block(kBlock, Noise::kFresh, trims);
    EXPECT_LT(ChiSquare(standard), kOneInAThousand);
    EXPECT_LT(ChiSquare(block), kOneInAThousand);
    EXPECT_GT(block.acceptance(), standard.acceptance());
  }
}

TEST(Verification, ThatTestCatchesSharedRandomNumbers) {
  Generator shared(kStandard, Noise::kSharedGumbel, false);
  EXPECT_GT(ChiSquare(shared), 3 * kOneInAThousand);
  Generator keyed(kBlock, Noise::kByPosition, false);
  EXPECT_GT(ChiSquare(keyed), 3 * kOneInAThousand);
  // The standard rule never looks beyond what it keeps.
  Generator harmless(kStandard, Noise::kByPosition, false);
  EXPECT_LT(ChiSquare(harmless), kOneInAThousand);
}

TEST(Verification, SupposedProbabilitiesAreThoseOfSampling) {
  const std::vector<float> logits = {1, 0.5F, 2, 0.5F, 0.5F, -1, 1.5F, 0};
  const std::array<std::uint64_t, 1> allowed = {0b10111111};
  const std::vector<TokenId> history = {2, 0, 2};
  for (SamplerOptions options : std::initializer_list<SamplerOptions>{
           {.logit_bias = {{5, 2}}, .frequency_penalty = 0.5F, .temperature = 0.7F},
           {.repetition_penalty = 2, .penalty_window = 1, .top_k = 4},
           {.top_p = 0.7F},
           {.top_k = 6, .top_p = 0.9F, .min_p = 0.3F}}) {
    TokenSampler supposing = TokenSampler::Create(options).value();
    supposing.Observe(std::span(history).first(1)).Check();
    supposing.BeginSupposing(8).Check();
    for (const TokenId token : std::span(history).subspan(1)) supposing.Suppose(token);
    const std::span p = supposing.Probabilities(logits, allowed);

    constexpr int kTrials = 20000;
    std::array<double, 8> counts{};
    for (int i = 0; i < kTrials; ++i) {
      options.seed = i;
      TokenSampler sampler = TokenSampler::Create(options).value();
      sampler.Observe(history).Check();
      ++counts[sampler.Sample(logits, allowed)->token];
    }
    for (std::size_t i = 0; i < counts.size(); ++i) {
      EXPECT_NEAR(counts[i], kTrials * p[i], 4 * std::sqrt(kTrials * p[i])) << i;
    }
  }
}

}  // namespace
}  // namespace kimi::test
