// Splits text into the pieces (words, numbers, runs of punctuation or space) that no token crosses.
#pragma once

#include <absl/functional/function_ref.h>

#include <memory>
#include <string_view>

#include "kimi/result.h"

namespace kimi {

// Whether valid UTF-8 holds nothing but what Python takes for white space.
bool IsBlank(std::string_view text);

// Character classes come from PCRE2, so a code point newer than its Unicode tables is split like a
// symbol. Safe to use from any thread.
class Pretokenizer {
 public:
  static Result<Pretokenizer> Create();

  // Calls `on_piece` with each piece in turn; together they are `text`, which must be valid UTF-8.
  // Stops early if that gives false.
  Status Split(std::string_view text, absl::FunctionRef<bool(std::string_view)> on_piece) const;

  Pretokenizer(Pretokenizer&&) noexcept;
  Pretokenizer& operator=(Pretokenizer&&) noexcept;
  ~Pretokenizer();

 private:
  struct Pattern;
  explicit Pretokenizer(std::unique_ptr<const Pattern> pattern);
  std::unique_ptr<const Pattern> pattern_;
};

}  // namespace kimi
