// Masks the plain tokens inside the strings of one output, and remembers the masks that it made.
#pragma once

#include <cstdint>
#include <vector>

#include "base/hash_map.h"
#include "grammar/plain_tokens.h"
#include "grammar/token_mask.h"

namespace kimi::grammar {

// A mask is filed under its outlook: the automaton unrolled from the prefix as far as a short token
// reaches, with only the viable edges. Prefixes with other states and lengths mostly share one, as
// all do that are far from the end of [^<>]{1,1000} or of a maxLength.
class StringMasker {
 public:
  // Borrows `tokens`.
  explicit StringMasker(const PlainTokens& tokens) : tokens_(tokens) {}

  // Allows the plain tokens that may follow `prefix`, whose shape must outlive this.
  void Allow(const StringPrefix& prefix, TokenMask& mask);

 private:
  TokenMask MakeShort(const StringPrefix& prefix);

  const PlainTokens& tokens_;

  // Both are of short tokens, and are emptied when they are full.
  HashMap<std::vector<std::uint32_t>, TokenMask> by_outlook_;
  HashMap<const StringShape*, TokenMask> within_alphabet_;
};

}  // namespace kimi::grammar
