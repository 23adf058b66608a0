// Recognises the key of a member, a character at a time, without keeping its text.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "grammar/char_set.h"
#include "grammar/grammar.h"

namespace kimi::grammar {

// The NameId of a name that the grammar has, and for any other a hash with the top bit set. If two
// hashes ever collide, the second key is refused as a repeat, so no invalid output can result.
using Key = std::uint64_t;

struct NameRange {
  bool empty() const { return begin == end; }

  NameId begin = 0;
  NameId end = 0;
};

class KeyReader {
 public:
  // Borrows the grammar's names.
  explicit KeyReader(std::span<const std::u32string> names)
      : names_(names), range_{0, static_cast<NameId>(names.size())} {}

  void Feed(char32_t c);

  // The names that start with what was read.
  NameRange names() const { return range_; }

  // Those of them that go on with one of `chars`.
  NameRange NamesAfter(CharRange chars) const;

  // Of what was read.
  Key key() const;

 private:
  std::span<const std::u32string> names_;
  NameRange range_;
  std::size_t length_ = 0;
  std::uint64_t hash_ = 0x243F6A8885A308D3;
};

}  // namespace kimi::grammar
