#include "text/text_stream.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "base/utf8.h"

namespace kimi {

TextStream::Matcher::Matcher(std::string stop) : stop_(std::move(stop)), fallback_(stop_.size()) {
  for (std::size_t length = 2; length < stop_.size(); ++length) {
    fallback_[length] = Advance(fallback_[length - 1], stop_[length - 1]);
  }
}

std::size_t TextStream::Matcher::Advance(std::size_t matched, char byte) const {
  while (matched > 0 && stop_[matched] != byte) matched = fallback_[matched];
  return stop_[matched] == byte ? matched + 1 : 0;
}

Result<TextStream> TextStream::Create(std::vector<std::string> stop_strings,
                                      Index longest_token_bytes) {
  TextStream stream;
  std::size_t longest_stop = 0;
  for (std::size_t i = 0; i < stop_strings.size(); ++i) {
    if (stop_strings[i].empty()) {
      return InvalidArgument("stop string {} is empty and would match at once; leave it out", i);
    }
    if (const std::optional<Index> offset = FindInvalidUtf8(stop_strings[i])) {
      return InvalidArgument("stop string {} is not UTF-8 at byte {}; convert it to UTF-8", i,
                             *offset);
    }
    longest_stop = std::max(longest_stop, stop_strings[i].size());
    stream.matchers_.emplace_back(std::move(stop_strings[i]));
  }

  constexpr Index kLongestUnfinished = 3;
  const std::size_t most_bytes = kLongestUnfinished + longest_token_bytes;
  stream.bytes_.reserve(most_bytes);
  stream.text_.reserve(longest_stop + most_bytes * kReplacementCharacter.size());
  return stream;
}

void TextStream::Decode(std::string_view token_bytes, bool last) {
  bytes_ += token_bytes;
  const std::size_t unfinished = AppendWholeUtf8(bytes_, text_).size();
  bytes_.erase(0, bytes_.size() - unfinished);
  if (last && unfinished > 0) {
    text_ += kReplacementCharacter;
    bytes_.clear();
  }
}

std::string_view TextStream::Push(std::string_view token_bytes, bool last) {
  if (stopped_) return {};
  text_.erase(0, given_);
  std::size_t end = text_.size();
  Decode(token_bytes, last);

  // Text and stop strings are both valid UTF-8, so a match can only start where a character does.
  std::size_t held = end;
  for (; end < text_.size() && !stopped_; ++end) {
    std::size_t longest_complete = 0;
    held = 0;
    for (Matcher& matcher : matchers_) {
      matcher.Feed(text_[end]);
      held = std::max(held, matcher.matched());
      if (matcher.complete()) longest_complete = std::max(longest_complete, matcher.matched());
    }
    stopped_ = longest_complete > 0;
    if (stopped_) held = longest_complete;
  }
  if (last) std::ranges::for_each(matchers_, &Matcher::Reset);
  given_ = last && !stopped_ ? end : end - held;
  return std::string_view(text_).substr(0, given_);
}

}  // namespace kimi
