// Checking, decoding and repairing UTF-8. Overlong forms, surrogates and values past U+10FFFF are
// invalid.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/numeric.h"

namespace kimi {

inline constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";  // U+FFFD.

struct Utf8Char {
  enum class Kind : std::uint8_t {
    kValid,
    kInvalid,     // As much as could have begun a character, or else one byte.
    kUnfinished,  // The start of a character, cut short by the end of the input.
  };

  Kind kind = Kind::kInvalid;
  int length = 1;           // In bytes.
  char32_t code_point = 0;  // If valid.
};

// The first character of `bytes`, which must not be empty.
Utf8Char DecodeUtf8(std::string_view bytes);

// The offset of the first byte that is not part of a whole, valid character.
std::optional<Index> FindInvalidUtf8(std::string_view bytes);

inline bool IsValidUtf8(std::string_view bytes) { return !FindInvalidUtf8(bytes).has_value(); }

// Appends `bytes` to `text`, with one U+FFFD for each maximal invalid part. An unfinished character
// at the end is left out and returned.
std::string_view AppendWholeUtf8(std::string_view bytes, std::string& text);

// `bytes` with one U+FFFD for each maximal invalid part, an unfinished last character included.
std::string ToValidUtf8(std::string_view bytes);

}  // namespace kimi
