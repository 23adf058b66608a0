// Sets of characters. A character is a code point other than a surrogate.
#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kimi::grammar {

inline constexpr char32_t kLastChar = 0x10FFFF;
inline constexpr char32_t kFirstHighSurrogate = 0xD800;
inline constexpr char32_t kFirstLowSurrogate = 0xDC00;
inline constexpr char32_t kLastSurrogate = 0xDFFF;

struct CharRange {
  char32_t first;
  char32_t last;  // Included.
};

class CharSet {
 public:
  CharSet() = default;

  // The ranges may overlap and come in any order. Surrogates in them are left out.
  explicit CharSet(std::vector<CharRange> ranges);
  CharSet(std::initializer_list<CharRange> ranges) : CharSet(std::vector(ranges)) {}

  static CharSet All() { return {{0, kLastChar}}; }

  CharSet operator~() const;
  CharSet operator|(const CharSet& other) const;
  CharSet operator&(const CharSet& other) const;

  bool empty() const { return ranges_.empty(); }
  bool contains(char32_t c) const;

  // Ascending, with a gap between any two.
  std::span<const CharRange> ranges() const { return ranges_; }

 private:
  std::vector<CharRange> ranges_;
};

// The digit's value, or -1.
int HexDigit(char32_t c);

// `text` must be valid UTF-8.
std::u32string ToChars(std::string_view text);

}  // namespace kimi::grammar
