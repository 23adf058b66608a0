// The syntax of `pattern`: the regular part of what ECMA-262 and Python's `re` share.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/numeric.h"
#include "grammar/char_set.h"
#include "kimi/result.h"

namespace kimi::grammar {

struct Regex {
  enum class Kind : std::uint8_t { kChar, kTextStart, kTextEnd, kSequence, kChoice, kRepeat };

  Kind kind;
  CharSet chars;             // Of kChar.
  std::vector<Regex> parts;  // kRepeat has one.
  Index least = 0;           // Of kRepeat.
  std::optional<Index> most;
};

// Fails with kUnsupported, naming the construct, or with kInvalidArgument.
Result<Regex> ParseRegex(std::string_view pattern);

}  // namespace kimi::grammar
