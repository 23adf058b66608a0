// Draws from a softmax, or from its likeliest part, without putting the tokens in order.
#pragma once

#include <span>
#include <vector>

#include "base/numeric.h"
#include "kimi/common.h"
#include "sampling/random.h"
#include "sampling/scores.h"

namespace kimi {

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

 private:
  std::span<const float> scores_;
  std::vector<float> weights_;

  Prefix prefix_;
  double prefix_weight_ = 0;
  std::vector<float> block_sums_;
};

}  // namespace kimi
