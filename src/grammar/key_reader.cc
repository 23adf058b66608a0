#include "grammar/key_reader.h"

#include <algorithm>

namespace kimi::grammar {

void KeyReader::Feed(char32_t c) {
  range_ = NamesAfter({c, c});
  ++length_;
  hash_ = (hash_ ^ c) * 0x9E3779B97F4A7C15;
  hash_ ^= hash_ >> 29;
}

NameRange KeyReader::NamesAfter(CharRange chars) const {
  const auto first_from = [&](char32_t c) {
    const auto before = [&](const std::u32string& name) {
      return name.size() == length_ || name[length_] < c;
    };
    const auto begin = names_.begin();
    return static_cast<NameId>(
        std::partition_point(begin + range_.begin, begin + range_.end, before) - begin);
  };
  return {first_from(chars.first), first_from(chars.last + 1)};
}

Key KeyReader::key() const {
  const bool named = !range_.empty() && names_[range_.begin].size() == length_;
  return named ? range_.begin : hash_ | Key{1} << 63;
}

}  // namespace kimi::grammar
