#include "sampling/distribution.h"

#include <algorithm>

namespace kimi {
namespace {

// The index in [begin, end) at which the running sum of weight_of() passes `target`, which is
// reduced by the weight before that index. If rounding leaves the sum short, the last index that
// has any weight.
template <typename WeightOf>
Index Locate(Index begin, Index end, double& target, WeightOf weight_of) {
  Index found = begin;
  double before = 0;
  double sum = 0;
  for (Index i = begin; i < end && sum <= target; ++i) {
    const float weight = weight_of(i);
    if (weight == 0) continue;
    found = i;
    before = sum;
    sum += weight;
  }
  target -= before;
  return found;
}

}  // namespace

void Distribution::Reserve(Index tokens) {
  if (tokens <= std::ssize(weights_)) return;
  block_sums_.resize(CeilDiv(tokens, kSumBlock));
  weights_.resize(tokens);
}

void Distribution::Assign(std::span<const float> scores, float highest, float temperature) {
  scores_ = scores;
  Exponentiate(scores, highest, temperature, weights_);
}

double Distribution::Restrict(Prefix prefix) {
  prefix_ = prefix;
  prefix_weight_ = SumPrefix(scores_, weights_, prefix, block_sums_);
  return prefix_weight_;
}

TokenId Distribution::Draw(Random& random) const {
  const Index size = std::ssize(scores_);
  const auto block_weight = [&](Index block) { return block_sums_[block]; };
  const auto token_weight = [&](Index token) {
    return prefix_.Holds(static_cast<TokenId>(token), scores_[token]) ? weights_[token] : 0;
  };
  double target = random.Uniform() * prefix_weight_;
  const Index begin = Locate(0, CeilDiv(size, kSumBlock), target, block_weight) * kSumBlock;
  return static_cast<TokenId>(
      Locate(begin, std::min(begin + kSumBlock, size), target, token_weight));
}

TokenId Distribution::DrawFromNucleus(double weight, Random& random) {
  while (true) {
    const TokenId token = Draw(random);
    if (Restrict({scores_[token], token}) < weight) return token;
  }
}

}  // namespace kimi
