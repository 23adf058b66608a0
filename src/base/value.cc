#include "base/value.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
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

std::optional<double> Value::AsNumber() const {
  if (const auto* integer = As<Index>()) return static_cast<double>(*integer);
  if (const auto* number = As<double>()) return *number;
  const auto* integer = As<LongInteger>();
  if (integer == nullptr) return std::nullopt;
  double nearest = 0;
  std::from_chars(integer->digits.data(), integer->digits.data() + integer->digits.size(), nearest);
  return nearest;
}

const Value* Value::Find(std::string_view key) const {
  const auto* object = As<Object>();
  if (object == nullptr) return nullptr;
  const Value* found = nullptr;
  for (const Member& member : *object) {
    if (member.key == key) found = &member.value;  // The last wins, as in Python.
  }
  return found != nullptr && !found->is_null() ? found : nullptr;
}

std::vector<const Value::Member*> Value::SortedMembers() const {
  std::vector<const Member*> members;
  if (const auto* object = As<Object>()) {
    for (const Member& member : *object) members.push_back(&member);
  }
  std::stable_sort(members.begin(), members.end(),
                   [](const Member* a, const Member* b) { return a->key < b->key; });
  return members;
}

std::string Value::Describe() const {
  if (const auto* flag = As<bool>()) return fmt::format("{}", *flag);
  if (const auto* integer = As<Index>()) return fmt::format("{}", *integer);
  if (const auto* number = As<double>()) return fmt::format("{}", *number);
  if (const auto* text = As<std::string>()) return fmt::format("\"{}\"", Printable(*text));
  if (const auto* integer = As<LongInteger>()) return Printable(integer->digits);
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
