// A model whose logits are noise.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "grammar/matcher.h"

namespace kimi::test {

// Under independent random logits every allowed token is as likely to win, so it draws one
// directly. At a share of the steps it favours closing: ending the output, the «close» tag, and
// tokens made only of quotes and closing brackets.
class RandomModel {
 public:
  enum class Ending : std::uint8_t { kFinished, kTooLong, kDeadEnd, kRefusedOwnMask };

  struct Output {
    Ending ending;
    std::vector<TokenId> tokens;
  };

  RandomModel(const TokenTrie& trie, TagTokens tags, std::uint64_t seed);

  Output Generate(Matcher& matcher, Index max_tokens);

 private:
  static constexpr TokenId kEnd = -1;

  // Uniformly among the allowed tokens, and kEnd if `may_end`. There must be a choice.
  TokenId Draw(const TokenMask& allowed, Index count, bool may_end);

  TokenMask closers_;
  std::mt19937_64 random_;
};

}  // namespace kimi::test
