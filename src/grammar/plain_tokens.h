// Masks the inside of a string, where most of the vocabulary is allowed, without visiting it.
#pragma once

#include <string_view>
#include <vector>

#include "base/numeric.h"
#include "grammar/char_set.h"
#include "grammar/string_shape.h"
#include "grammar/symbol_tree.h"
#include "grammar/token_mask.h"

namespace kimi::grammar {

// The plain tokens: whole characters that stand for themselves in every Spelling.
//
// They are sliced by alphabet. For a slice, the automaton tells how many characters of that
// alphabet are sure to be allowed, whichever they are. Tokens up to that length come from masks
// that were made beforehand, and only the longer ones are walked.
class PlainTokens {
 public:
  static bool IsPlain(std::string_view bytes);

  // For a vocabulary of so many tokens.
  explicit PlainTokens(Index tokens);

  // As for a SymbolTree.
  void Add(std::u32string_view chars, TokenId token);
  void Finish();

  // Allows those that may follow a viable prefix of `shape`. Tokens that have control characters
  // are left out unless `bare_controls`.
  void Allow(const StringShape& shape, State state, Index length, bool bare_controls,
             TokenMask& mask) const;

 private:
  struct Slice {
    CharSet alphabet;
    TokenMask tokens;
    SymbolTree tree;
  };

  std::vector<Slice> slices_;            // A token is in the first that has all its characters.
  std::vector<TokenMask> up_to_length_;  // By length in characters.
};

}  // namespace kimi::grammar
