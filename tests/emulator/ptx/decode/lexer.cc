#include "ptx/decode/lexer.h"

#include <algorithm>
#include <charconv>

#include "ptx/text.h"

namespace kimi::ptx {
namespace {

bool IsWordCharacter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         c == '$' || c == '%';
}

}  // namespace

// `at` itself if no comment starts there.
std::size_t Lexer::EndOfComment(std::size_t at) const {
  if (text_[at] != '/') return at;
  const std::string_view opening = text_.substr(at, 2);
  if (opening == "//") return std::min(text_.find('\n', at), text_.size());
  if (opening == "/*") return std::min(text_.find("*/", at + 2), text_.size() - 2) + 2;
  return at;
}

void Lexer::Advance() {
  std::size_t at = end_;
  while (at < text_.size()) {
    const std::size_t next = text_[at] <= ' ' ? at + 1 : EndOfComment(at);
    if (next == at) break;
    at = next;
  }
  end_ = std::min(at + 1, text_.size());
  if (at < text_.size() && text_[at] == '"') {
    end_ = std::min(text_.find('"', end_), text_.size() - 1) + 1;
  } else if (at < text_.size() && (text_[at] == '.' || IsWordCharacter(text_[at]))) {
    const bool directive = text_[at] == '.';
    while (end_ < text_.size()) {
      if (IsWordCharacter(text_[end_]) || (text_[end_] == '.' && !directive)) {
        ++end_;
      } else if (text_.substr(end_, 2) == "::") {
        end_ += 2;
      } else {
        break;
      }
    }
  }
  token_ = text_.substr(at, end_ - at);
}

std::string_view Lexer::Next() {
  if (done()) throw Unsupported{"the text ends too early"};
  const std::string_view token = token_;
  Advance();
  return token;
}

bool Lexer::Accept(std::string_view token) {
  if (token_ != token) return false;
  Advance();
  return true;
}

void Lexer::Expect(std::string_view token) {
  if (!Accept(token)) throw Unsupported{Concat("expected '", token, "' but found '", token_, "'")};
}

std::uint64_t Lexer::NextInteger() { return ParseInteger(Next()); }

void Lexer::SkipLine() {
  end_ = std::min(text_.find('\n', end_), text_.size());
  Advance();
}

void Lexer::SkipPast(std::string_view token) {
  while (Next() != token) {
  }
}

std::string_view Lexer::SkipBraces() {
  const std::size_t start = end_ - 1;
  int depth = 1;
  for (std::size_t at = end_; at < text_.size(); ++at) {
    const char c = text_[at];
    if (c == '/') {
      at = std::max(at, EndOfComment(at) - 1);
    } else if (c == '{') {
      ++depth;
    } else if (c == '}' && --depth == 0) {
      end_ = at + 1;
      Advance();
      return text_.substr(start, at + 1 - start);
    }
  }
  throw Unsupported{"a brace is never closed"};
}

std::uint64_t ParseInteger(std::string_view digits, int base) {
  const std::string_view whole = digits;
  if (base == 0) {
    if (digits.ends_with('U')) digits.remove_suffix(1);
    base = digits.starts_with('0') ? 8 : 10;
    if (digits.starts_with("0x") || digits.starts_with("0X")) base = 16;
    if (digits.starts_with("0b") || digits.starts_with("0B")) base = 2;
    if (base == 16 || base == 2) digits.remove_prefix(2);
  }
  std::uint64_t value = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, value, base);
  if (error != std::errc() || stop != end) throw Unsupported{Concat("'", whole, "' is no integer")};
  return value;
}

}  // namespace kimi::ptx
