// Builds the text of messages.
#pragma once

#include <charconv>
#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>

namespace kimi::ptx {

inline void AppendTo(std::string& text, std::string_view piece) { text += piece; }
void AppendTo(std::string& text, std::integral auto number) { text += std::to_string(number); }

template <typename... Pieces>
[[gnu::cold, gnu::noinline]] std::string Concat(const Pieces&... pieces) {
  std::string text;
  (AppendTo(text, pieces), ...);
  return text;
}

inline std::string Hex(std::uint64_t value) {
  char digits[16];
  return "0x" + std::string(digits, std::to_chars(digits, digits + 16, value, 16).ptr);
}

}  // namespace kimi::ptx
