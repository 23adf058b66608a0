// Arithmetic on one row of logits, all of which are finite.
#pragma once

#include <cstdint>
#include <span>

#include "kimi/common.h"

namespace kimi::tools {

// A code is how far a logit lies below the highest, in steps of 1/2048. Rounding to that adds
// step^2 / 24 = 1e-8 to a divergence. The last code, from 32 below on, stands for a probability of
// 0: all such tokens of a vocabulary of a million would have 1e-8 together.
using LogitCode = std::uint16_t;
inline constexpr float kCodesPerNat = 2048;
inline constexpr LogitCode kNegligible = 0xFFFF;

struct Prediction {
  TokenId best = 0;    // The first with the highest logit.
  double log_sum = 0;  // log(sum(exp(logits - logits[best])))

  static Prediction Of(std::span<const float> logits);

  // The negative log-likelihood of `token`.
  double Loss(std::span<const float> logits, TokenId token) const {
    return static_cast<double>(logits[best]) - logits[token] + log_sum;
  }
};

void EncodeLogits(std::span<const float> logits, const Prediction& prediction,
                  std::span<LogitCode> codes);

// KL(base || logits), within 1e-6 of that of the codes, and never negative. At least one code must
// be 0.
double Divergence(std::span<const LogitCode> base, std::span<const float> logits,
                  const Prediction& prediction);

}  // namespace kimi::tools
