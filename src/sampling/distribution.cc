#include "sampling/distribution.h"

#include <algorithm>

namespace kimi {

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

std::span<const float> Distribution::Probabilities(double weight,
                                                   std::vector<TokenLogprob>& ranked) {
  const auto size = static_cast<TokenId>(scores_.size());
  if (weight < prefix_weight_) {
    // Tokens lighter than this cannot together reach into the nucleus, so they need no sorting.
    const double light = (prefix_weight_ - weight) / size;
    ranked.clear();
    for (TokenId token = 0; token < size; ++token) {
      if (weights_[token] >= light && prefix_.Holds(token, scores_[token])) {
        ranked.push_back({token, scores_[token]});
      }
    }
    std::ranges::sort(ranked, RanksBefore);
    auto last = ranked.begin();
    for (double sum = weights_[last->token]; sum < weight && last + 1 != ranked.end();) {
      sum += weights_[(++last)->token];
    }
    Restrict({last->logprob, last->token + 1});
  }
  const auto scale = static_cast<float>(1 / prefix_weight_);
  for (TokenId token = 0; token < size; ++token) {
    weights_[token] = prefix_.Holds(token, scores_[token]) ? weights_[token] * scale : 0;
  }
  return std::span(weights_).first(size);
}

}  // namespace kimi
