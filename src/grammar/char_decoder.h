// Reads the characters of a string from its bytes, one byte at a time.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "grammar/char_set.h"

namespace kimi::grammar {

enum class Spelling : std::uint8_t {
  kJson,       // With backslash escapes and no bare control character, up to a quote.
  kAttribute,  // With &amp; and &quot;, up to a quote.
  kRaw,        // UTF-8 and nothing else. No byte ends it.
};

class CharDecoder {
 public:
  enum class Outcome : std::uint8_t {
    kInvalid,
    kPartial,  // See possible().
    kChar,     // See character().
    kEnd,
  };

  explicit CharDecoder(Spelling spelling = Spelling::kJson) : spelling_(spelling) {}

  // Not to be called again after kInvalid or kEnd.
  Outcome Feed(std::uint8_t byte);

  Spelling spelling() const { return spelling_; }
  bool between_chars() const { return phase_ == Phase::kBetween; }
  char32_t character() const { return value_; }

  // What the unfinished character may still become, which is never nothing.
  std::span<const CharRange> possible() const { return {possible_.data(), possible_count_}; }

 private:
  enum class Phase : std::uint8_t {
    kBetween,
    kUtf8,
    kEscape,
    kHex,
    kPairBackslash,
    kPairU,
    kPairHex,
    kEntity,
  };

  Outcome Begin(std::uint8_t byte);
  Outcome ContinueUtf8(std::uint8_t byte);
  Outcome ContinueEscape(std::uint8_t byte);
  Outcome ContinueHex(std::uint8_t byte);
  Outcome ContinueEntity(std::uint8_t byte);

  // Keeps of possible() what lies within `chars`.
  Outcome Narrow(CharRange chars);
  Outcome Await(Phase phase, CharRange chars, CharRange more_chars);
  Outcome Finish(char32_t c);

  Spelling spelling_;
  Phase phase_ = Phase::kBetween;
  std::uint8_t count_ = 0;  // Bytes or digits to come, or bytes of an entity so far.
  std::uint8_t possible_count_ = 0;
  char32_t value_ = 0;
  char32_t pair_base_ = 0;  // The first character with the high surrogate that was read.
  std::array<CharRange, 2> possible_ = {};
};

}  // namespace kimi::grammar
