// Chooses tokens from logits, as include/kimi/sampler.h describes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/numeric.h"
#include "kimi/result.h"
#include "kimi/sampler.h"
#include "sampling/distribution.h"
#include "sampling/penalties.h"
#include "sampling/random.h"
#include "sampling/scores.h"

namespace kimi {

// One call at a time. A call that fails, or throws for lack of memory, changes nothing. Sample()
// allocates only when it first meets a vocabulary of that size.
class TokenSampler {
 public:
  static Result<TokenSampler> Create(const SamplerOptions& options);

  Result<SampledToken> Sample(std::span<const float> logits, TokenBits allowed = {});

  // Whether the ids that it holds suit a vocabulary of this size, as Sample() demands.
  Status CheckIds(Index vocab_size) const;

  // Whether the sample is the token with the largest logit and nothing more. If so, TakeBest() can
  // stand in for Sample() on finite logits, given that token.
  bool plain_greedy() const;
  Result<SampledToken> TakeBest(TokenId best, Index vocab_size);

  // For looking ahead, at a temperature above 0. From the first call on, Probabilities() are those
  // by which Sample() would draw from finite logits had it chosen the supposed tokens; there are
  // none if it would fail. None of these changes what it does choose.
  Status BeginSupposing(Index vocab_size);
  void Suppose(TokenId token);
  std::span<const float> Probabilities(std::span<const float> logits, TokenBits allowed);

  // Does all that Sample() does but choose. The logits may be empty unless it reports_logprobs().
  SampledToken Adopt(TokenId token, std::span<const float> logits, Index vocab_size);

  float temperature() const { return options_.temperature; }
  bool reports_logprobs() const { return options_.logprobs; }
  Random& random() { return random_; }
  std::uint64_t edits() const { return edits_; }  // It differs once the penalties may.

  // The vocabulary's size is learned from logits, so an id that is too large fails here only once a
  // token has been sampled. Before that it makes Sample() fail, until Reset().
  Status Observe(std::span<const TokenId> tokens);

  void Reset();

  // Its options and its state, as docs/sessions.md defines them.
  std::vector<std::byte> Save() const;
  static Result<TokenSampler> Restore(std::span<const std::byte> bytes);

  // Not copyable, since a copy would lose the reserved memory.
  TokenSampler(TokenSampler&&) noexcept = default;
  TokenSampler& operator=(TokenSampler&&) noexcept = default;

 private:
  TokenSampler(const SamplerOptions& options, std::uint64_t seed);

  void Reserve(Index vocab_size);
  std::span<const float> Adjust(std::span<const float> logits, const Penalties& penalties,
                                TokenBits allowed);
  double Filter(std::span<const float> scores, float highest);
  TokenId Draw(std::span<const float> scores, float highest);
  SampledToken Take(TokenId token, std::span<const float> logits, float highest, Index vocab_size);
  void AddLogprobs(std::span<const float> logits, float highest, SampledToken& sample);

  SamplerOptions options_;
  std::uint64_t seed_;

  Random random_;
  Penalties penalties_;
  TokenId largest_seen_ = -1;  // Of the tokens observed or penalised since the last reset.
  Index vocab_size_ = 0;       // Of the last logits sampled from.

  std::uint64_t edits_ = 0;

  // Scratch.
  Penalties supposed_;
  std::vector<TokenLogprob> ranked_;
  std::vector<float> adjusted_;
  Distribution distribution_;
  std::vector<TokenLogprob> top_;
};

}  // namespace kimi
