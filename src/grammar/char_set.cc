#include "grammar/char_set.h"

#include <algorithm>
#include <utility>

#include "base/utf8.h"

namespace kimi::grammar {

CharSet::CharSet(std::vector<CharRange> ranges) {
  std::ranges::sort(ranges, {}, &CharRange::first);
  const auto append_within = [&](char32_t lowest, char32_t highest) {
    for (const CharRange& range : ranges) {
      const char32_t first = std::max(range.first, lowest);
      const char32_t last = std::min(range.last, highest);
      if (first > last) continue;
      if (!ranges_.empty() && first <= ranges_.back().last + 1) {
        ranges_.back().last = std::max(ranges_.back().last, last);
      } else {
        ranges_.push_back({first, last});
      }
    }
  };
  append_within(0, kFirstHighSurrogate - 1);
  append_within(kLastSurrogate + 1, kLastChar);
}

CharSet CharSet::operator~() const {
  std::vector<CharRange> gaps;
  char32_t next = 0;
  for (const CharRange& range : ranges_) {
    if (range.first > next) gaps.push_back({next, range.first - 1});
    next = range.last + 1;
  }
  gaps.push_back({next, kLastChar});
  return CharSet(std::move(gaps));
}

CharSet CharSet::operator|(const CharSet& other) const {
  std::vector<CharRange> both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return CharSet(std::move(both));
}

CharSet CharSet::operator&(const CharSet& other) const {
  CharSet common;
  auto a = ranges_.begin();
  auto b = other.ranges_.begin();
  while (a != ranges_.end() && b != other.ranges_.end()) {
    const CharRange both = {std::max(a->first, b->first), std::min(a->last, b->last)};
    if (both.first <= both.last) common.ranges_.push_back(both);
    ++(a->last < b->last ? a : b);
  }
  return common;
}

bool CharSet::contains(char32_t c) const {
  const auto range = std::ranges::lower_bound(ranges_, c, {}, &CharRange::last);
  return range != ranges_.end() && range->first <= c;
}

int HexDigit(char32_t c) {
  if (c >= '0' && c <= '9') return static_cast<int>(c - '0');
  const char32_t lower = c | 0x20;
  return lower >= 'a' && lower <= 'f' ? static_cast<int>(lower - 'a' + 10) : -1;
}

std::u32string ToChars(std::string_view text) {
  std::u32string chars;
  while (!text.empty()) {
    const Utf8Char next = DecodeUtf8(text);
    chars += next.code_point;
    text.remove_prefix(next.length);
  }
  return chars;
}

}  // namespace kimi::grammar
