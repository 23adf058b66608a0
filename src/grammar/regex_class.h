// Character classes. JSON Schema prescribes ECMA-262's, but many validators use Python's `re`, so
// a class is worked out for each and only characters in both are generated.
#pragma once

#include <optional>
#include <vector>

#include "grammar/char_set.h"

namespace kimi::grammar {

class RegexClass {
 public:
  RegexClass() = default;  // Empty.

  static RegexClass Dot();

  // The class of \d, \D, \s, \S, \w or \W, by its letter.
  static std::optional<RegexClass> Named(char32_t letter);

  void Add(CharRange chars);
  void Add(const RegexClass& other);

  RegexClass Negated() const;
  CharSet InBothDialects() const { return CharSet(ecma_) & CharSet(python_); }

 private:
  RegexClass(const CharSet& ecma, const CharSet& python);

  std::vector<CharRange> ecma_;
  std::vector<CharRange> python_;
};

}  // namespace kimi::grammar
