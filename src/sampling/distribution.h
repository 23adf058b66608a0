// Draws from a softmax, or from its likeliest part, without putting the tokens in order.
#pragma once

#include <span>
#include <vector>

#include "base/numeric.h"
#include "kimi/common.h"
#include "sampling/random.h"
#include "sampling/scores.h"

namespace kimi {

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

class Distribution {
 public:
  // Takes all the memory that `tokens` scores need.
  void Reserve(Index tokens);

  // Borrows `scores`, whose `highest` is finite. Restrict() must follow before any draw.
  void Assign(std::span<const float> scores, float highest, float temperature);

  // Draws will come from `prefix` alone. Returns its weight, in which the best token counts as 1.
  double Restrict(Prefix prefix);

  TokenId Draw(Random& random) const;

  // Draws from the shortest part of the current prefix that weighs at least `weight`, above 0.
  //
  // The end of that nucleus is never located. A token is inside it exactly if the tokens that rank
  // before it weigh less than `weight`, which one pass tells. If it is not, those tokens still hold
  // the whole nucleus, so the draw is repeated among them. For a top-p of p that takes at most
  // 1 - ln(p) rounds on average, however flat the distribution.
  TokenId DrawFromNucleus(double weight, Random& random);

  // The probabilities of that draw, or with an infinite `weight` those of Draw(). They replace the
  // weights, so Assign() must follow. `ranked` is scratch memory.
  std::span<const float> Probabilities(double weight, std::vector<TokenLogprob>& ranked);

 private:
  std::span<const float> scores_;
  std::vector<float> weights_;

  Prefix prefix_;
  double prefix_weight_ = 0;
  std::vector<float> block_sums_;
};

}  // namespace kimi
