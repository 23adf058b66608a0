#include "checkpoint/value.h"

#include <fmt/core.h>

#include <cmath>

namespace kimi {

std::optional<Index> Value::AsInteger() const {
  if (const auto* integer = As<Index>()) return *integer;
  const auto* number = As<double>();
  if (number != nullptr && std::abs(*number) <= 0x1p53 && *number == std::trunc(*number)) {
    return static_cast<Index>(*number);
  }
  return std::nullopt;
}

const Value* Value::Find(std::string_view key) const {
  const auto* object = As<Object>();
  if (object == nullptr) return nullptr;
  const Value* found = nullptr;
  for (const Member& member : *object) {
    if (member.key == key) found = &member.value;  // The last wins, as in Python.
  }
  return found != nullptr && found->As<std::monostate>() == nullptr ? found : nullptr;
}

std::string Value::Describe() const {
  if (const auto* flag = As<bool>()) return fmt::format("{}", *flag);
  if (const auto* integer = As<Index>()) return fmt::format("{}", *integer);
  if (const auto* number = As<double>()) return fmt::format("{}", *number);
  if (const auto* text = As<std::string>()) return fmt::format("\"{}\"", Printable(*text));
  if (As<List>() != nullptr) return "a list";
  return As<Object>() != nullptr ? "an object" : "null";
}

std::string Printable(std::string_view text) {
  constexpr std::size_t kMaxLength = 160;
  std::string printable;
  for (const char c : text.substr(0, kMaxLength)) {
    if (c >= ' ' && c <= '~') {
      printable += c;
    } else {
      printable += fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    }
  }
  if (text.size() > kMaxLength) printable += "...";
  return printable;
}

}  // namespace kimi
