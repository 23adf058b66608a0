// A quick way through JSON as programs write it for tensors: hundreds of megabytes of objects,
// lists, short strings and counts. Whatever else a text holds, errors included, is for a full
// parser.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <string_view>

namespace kimi {

// `Events` has Open(is_object), Close(), Key(text), Text(text) and Count(number), each of which
// returns whether to go on. It must limit the depth.
template <typename Events>
class PlainJsonScanner {
 public:
  PlainJsonScanner(std::string_view text, Events& events)
      : next_(text.data()), end_(next_ + text.size()), events_(events) {}

  // Whether it came to the end. Strings must be printable ASCII with no escapes, and numbers whole
  // and not negative.
  bool Scan() {
    if (!ScanValue()) return false;
    SkipSpace();
    return next_ == end_;
  }

 private:
  void SkipSpace() {
    while (next_ != end_ && (*next_ == ' ' || *next_ == '\n' || *next_ == '\r' || *next_ == '\t')) {
      ++next_;
    }
  }

  bool Take(char mark) {
    SkipSpace();
    if (next_ == end_ || *next_ != mark) return false;
    ++next_;
    return true;
  }

  // After its opening quote.
  bool ScanString(std::string_view& text) {
    const std::string_view rest(next_, end_);
    const std::size_t size = rest.find('"');
    if (size == std::string_view::npos) return false;
    text = rest.substr(0, size);
    next_ += size + 1;
    return std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~' && c != '\\'; });
  }

  bool ScanCount() {
    std::uint64_t count = 0;
    const auto [end, error] = std::from_chars(next_, end_, count);
    if (error != std::errc() || (*next_ == '0' && end != next_ + 1)) return false;
    if (end == end_ || *end == '.' || *end == 'e' || *end == 'E') return false;
    next_ = end;
    return events_.Count(count);
  }

  // After its opening bracket.
  bool ScanContainer(bool is_object) {
    const char closing = is_object ? '}' : ']';
    if (!events_.Open(is_object)) return false;
    if (Take(closing)) return events_.Close();
    do {
      std::string_view key;
      if (is_object && !(Take('"') && ScanString(key) && Take(':') && events_.Key(key)))
        return false;
      if (!ScanValue()) return false;
    } while (Take(','));
    return Take(closing) && events_.Close();
  }

  bool ScanValue() {
    if (std::string_view text; Take('"')) return ScanString(text) && events_.Text(text);
    if (Take('{')) return ScanContainer(/*is_object=*/true);
    return Take('[') ? ScanContainer(/*is_object=*/false) : ScanCount();
  }

  const char* next_;
  const char* end_;
  Events& events_;
};

}  // namespace kimi
