#include "sampling/verification.h"

#include <algorithm>
#include <numeric>

#include "sampling/distribution.h"
#include "sampling/scores.h"

namespace kimi {
namespace {

double Sum(std::span<const float> values) { return std::reduce(values.begin(), values.end(), 0.0); }

std::span<const float> DrawnFrom(const DrawnDrafts& drafts, Index i) {
  const std::size_t vocab = drafts.probabilities.size() / drafts.tokens.size();
  return drafts.probabilities.subspan(i * vocab, vocab);
}

// out = max(weight * p - q, 0). Returns its sum.
double Excess(double weight, std::span<const float> p, std::span<const float> q,
              std::vector<float>& out) {
  out.resize(p.size());
  const auto factor = static_cast<float>(weight);
  for (std::size_t i = 0; i < p.size(); ++i) out[i] = std::max(factor * p[i] - q[i], 0.0F);
  return Sum(out);
}

}  // namespace

Verdict Verifier::Judge(DraftVerify rule, const DrawnDrafts& drafts,
                        std::span<const double> uniforms, Target target) {
  return rule == DraftVerify::kStandard ? OneByOne(drafts, uniforms, target)
                                        : AsBlock(drafts, uniforms, target);
}

Verdict Verifier::OneByOne(const DrawnDrafts& drafts, std::span<const double> uniforms,
                           Target target) {
  for (Index i = 0; i < std::ssize(drafts.tokens); ++i) {
    const std::span p = target(i);
    if (p.empty()) return {i};
    const std::span q = DrawnFrom(drafts, i);
    const TokenId token = drafts.tokens[i];
    if (uniforms[i] * q[token] <= p[token]) continue;
    return Excess(1, p, q, residual_) > 0 ? Verdict{i, residual_} : Verdict{i};
  }
  return {std::ssize(drafts.tokens)};
}

// The longest prefix that passes its own test counts, whatever the shorter ones did.
Verdict Verifier::AsBlock(const DrawnDrafts& drafts, std::span<const double> uniforms,
                          Target target) {
  Verdict verdict;
  double weight = 1;  // The chance that the first i drafts are kept.
  for (Index i = 0; weight > 0; ++i) {
    const std::span p = i < std::ssize(drafts.tokens) ? target(i) : std::span<const float>();
    if (p.empty()) return i == 0 || uniforms[i - 1] <= weight ? Verdict{i} : verdict;
    const std::span q = DrawnFrom(drafts, i);
    const double excess = Excess(weight, p, q, candidate_);
    if (i == 0 || uniforms[i - 1] * (excess + 1 - weight) <= excess) {
      residual_.swap(candidate_);
      verdict = excess > 0 ? Verdict{i, residual_} : Verdict{i};
    }
    const TokenId token = drafts.tokens[i];
    weight = std::min(weight * p[token] / q[token], 1.0);
  }
  return verdict;
}

void Softmax(std::span<float> logits, float temperature) {
  Exponentiate(logits, HighestScore(logits).value_or(0), temperature, logits);
  const auto scale = static_cast<float>(1 / Sum(logits));
  for (float& weight : logits) weight *= scale;
}

Index DrawWeighted(std::span<const float> weights, Random& random) {
  double target = random.Uniform() * Sum(weights);
  return Locate(0, std::ssize(weights), target, [&](Index i) { return weights[i]; });
}

}  // namespace kimi
