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

// The viable start of a string.
struct StringPrefix {
  const StringShape& shape;
  State state;
  Index length;
  bool bare_controls;  // Whether control characters need no escape.
};

// The plain tokens: those of whole characters, none of which ends a string or starts an escape in
// any Spelling.
//
// The short ones, which are nearly all, are sliced by alphabet. For a slice, the automaton tells
// how many characters of that alphabet are sure to be allowed, whichever they are. Tokens up to
// that length come from masks that were made beforehand, and only longer ones are walked.
class PlainTokens {
 public:
  static constexpr Index kLongestShort = 24;  // In characters.

  static bool IsPlain(std::string_view bytes);

  explicit PlainTokens(Index vocabulary_size);

  // As for a SymbolTree.
  void Add(std::u32string_view chars, TokenId token);
  void Finish();

  Index vocabulary_size() const { return up_to_length_.front().size(); }

  // Allows the short tokens that have only characters of `alphabet`.
  void AllowWithin(const CharSet& alphabet, TokenMask& mask) const;

  // These allow the tokens that may follow `prefix`. Unless the shape is listed(), AllowShort() may
  // also allow some that are not within its alphabet: by overlooking the characters that a pattern
  // never takes, it needs no walk for the likes of [^aeiou]{1,30}.
  void AllowShort(const StringPrefix& prefix, TokenMask& mask) const;
  void AllowLong(const StringPrefix& prefix, TokenMask& mask) const;

 private:
  struct Slice {
    CharSet alphabet;
    TokenMask tokens;
    SymbolTree tree;
  };

  void AllowSlice(const Slice& slice, const StringPrefix& prefix, TokenMask& mask) const;

  // A token is in the first slice that has all its characters. Many start with a space, which
  // patterns allow in fewer places than letters, so those are kept apart and without it.
  std::vector<Slice> slices_;
  std::vector<Slice> spaced_slices_;
  std::vector<TokenMask> up_to_length_;  // By length in a slice's tree.
  SymbolTree long_;
};

}  // namespace kimi::grammar
