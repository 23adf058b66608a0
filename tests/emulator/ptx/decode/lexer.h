// Splits PTX text into tokens.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kimi::ptx {

// Thrown for text that cannot be decoded. It does not leave Module.
struct Unsupported {
  std::string what;
};

// A token is a directive (".reg"), a word with its suffixes ("ld.global.L1::evict_last.u32",
// "%tid.x", "0f3F800000"), a quoted string, or one other character.
class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) { Advance(); }

  bool done() const { return token_.empty(); }
  std::string_view Peek() const { return token_; }
  // The text from the next token on.
  std::string_view rest() const { return text_.substr(end_ - token_.size()); }

  std::string_view Next();
  bool Accept(std::string_view token);
  void Expect(std::string_view token);
  std::uint64_t NextInteger();

  // Skips the rest of the line that the next token is on.
  void SkipLine();
  // Skips up to and including `token`.
  void SkipPast(std::string_view token);
  // At "{": skips to after the matching "}", much faster than token by token. Returns all of it.
  std::string_view SkipBraces();

 private:
  void Advance();
  std::size_t EndOfComment(std::size_t at) const;

  std::string_view text_;
  std::string_view token_;
  std::size_t end_ = 0;  // Of token_.
};

std::uint64_t ParseInteger(std::string_view digits, int base = 0);

}  // namespace kimi::ptx
