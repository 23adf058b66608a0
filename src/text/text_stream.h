// Turns the bytes of generated tokens into text that is safe to show at once.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/numeric.h"
#include "kimi/result.h"

namespace kimi {

// The text is that of ToValidUtf8() over all the bytes, up to the first stop string to be completed
// (the longest, if several end together). It does not depend on where the tokens divide the bytes.
class TextStream {
 public:
  TextStream() = default;  // With no stop strings.

  // Fails if a stop string is empty or not UTF-8. Reserves all that Push() needs for tokens of up
  // to `longest_token_bytes`.
  static Result<TextStream> Create(std::vector<std::string> stop_strings,
                                   Index longest_token_bytes);

  // Gives the text that is now decided, valid until the next call. An unfinished character and the
  // possible start of a stop string are held back, unless this token is the `last`, after which
  // a new text begins.
  std::string_view Push(std::string_view token_bytes, bool last);

  // Whether a stop string was found. Push() then gives nothing more.
  bool stopped() const { return stopped_; }

  // Not copyable, since a copy would lose the reserved memory.
  TextStream(TextStream&&) noexcept = default;
  TextStream& operator=(TextStream&&) noexcept = default;

 private:
  // A Knuth-Morris-Pratt automaton for one stop string.
  class Matcher {
   public:
    explicit Matcher(std::string stop);
    void Feed(char byte) { matched_ = Advance(matched_, byte); }
    void Reset() { matched_ = 0; }
    std::size_t matched() const { return matched_; }
    bool complete() const { return matched_ == stop_.size(); }

   private:
    std::size_t Advance(std::size_t matched, char byte) const;

    std::string stop_;
    std::vector<std::size_t> fallback_;  // By length matched: the next shorter match that holds.
    std::size_t matched_ = 0;
  };

  void Decode(std::string_view token_bytes, bool last);

  std::vector<Matcher> matchers_;
  std::string bytes_;  // Between calls, an unfinished character.
  std::string text_;   // What the last call gave, then what it held back.
  std::size_t given_ = 0;
  bool stopped_ = false;
};

}  // namespace kimi
