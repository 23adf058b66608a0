// Regular expressions from a file that nobody vouches for. All of a set share one budget of work,
// so that neither one pattern nor a multitude can stall a reader.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "kimi/result.h"

namespace kimi {

// What configs put before a regular expression, to tell it from a name.
inline constexpr std::string_view kPatternMark = "re:";

class PatternSet {
 public:
  enum class Extent : std::uint8_t { kAnywhere, kPrefix, kWhole };  // Of a name, that must match.

  // `source` is for messages.
  explicit PatternSet(std::string source);
  PatternSet(PatternSet&&) noexcept;
  ~PatternSet();

  // Gives the pattern's number, counted from 0. The syntax is what Python and PCRE2 share.
  Result<std::size_t> Add(std::string_view pattern, Extent extent);
  std::size_t size() const;

  Result<bool> Matches(std::size_t number, std::string_view name);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace kimi
