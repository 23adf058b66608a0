#include "base/strings.h"

#include <algorithm>
#include <cstdint>

namespace kimi {
namespace {

std::string MoveLetters(std::string_view text, char from, char to) {
  std::string moved(text);
  for (char& c : moved) {
    if (c >= from && c < from + 26) c = static_cast<char>(c - from + to);
  }
  return moved;
}

int Base64Digit(char c) {
  if (c >= 'A' && c <= 'Z') return c - 'A';
  if (c >= 'a' && c <= 'z') return c - 'a' + 26;
  if (c >= '0' && c <= '9') return c - '0' + 52;
  if (c == '+') return 62;
  return c == '/' ? 63 : -1;
}

}  // namespace

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (true) {
    parts.push_back(text.substr(0, text.find(separator)));
    if (parts.back().size() == text.size()) return parts;
    text.remove_prefix(parts.back().size() + 1);
  }
}

std::string Join(std::span<const std::string> parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (&part != parts.data()) text += separator;
    text += part;
  }
  return text;
}

std::string ReplaceAll(std::string_view text, std::initializer_list<Replacement> replacements) {
  std::string replaced;
  while (!text.empty()) {
    const auto* found = std::ranges::find_if(
        replacements, [&](const Replacement& each) { return text.starts_with(each.first); });
    const bool replace = found != replacements.end();
    replaced += replace ? found->second : text.substr(0, 1);
    text.remove_prefix(replace ? found->first.size() : 1);
  }
  return replaced;
}

std::string LowerCase(std::string_view text) { return MoveLetters(text, 'A', 'a'); }

std::string UpperCase(std::string_view text) { return MoveLetters(text, 'a', 'A'); }

std::optional<std::string> DecodeBase64(std::string_view text) {
  if (text.size() % 4 == 0 && text.ends_with('=')) text.remove_suffix(text.ends_with("==") ? 2 : 1);
  if (text.size() % 4 == 1) return std::nullopt;

  std::string bytes;
  std::uint32_t bits = 0;
  int count = 0;
  for (const char c : text) {
    const int digit = Base64Digit(c);
    if (digit < 0) return std::nullopt;
    bits = bits << 6 | digit;
    count += 6;
    if (count >= 8) {
      count -= 8;
      bytes += static_cast<char>(bits >> count);
    }
  }
  return bytes;
}

}  // namespace kimi
