#include "grammar/number_range.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>
#include <optional>
#include <string_view>

#include "base/errors.h"

namespace kimi::grammar {
namespace {

double NextUp(double number) {
  return std::nextafter(number, std::numeric_limits<double>::infinity());
}

// Unset if `value` was written as a float, or has more than kMaxDigits.
std::optional<Int128> ExactInteger(const Value& value) {
  if (const auto* integer = value.As<Index>()) return *integer;
  const auto* written = value.As<Value::LongInteger>();
  if (written == nullptr) return std::nullopt;
  const bool negative = written->digits.starts_with('-');
  const std::string_view digits = std::string_view(written->digits).substr(negative ? 1 : 0);
  if (digits.size() > kMaxDigits) return std::nullopt;
  Int128 magnitude = 0;
  for (const char digit : digits) magnitude = magnitude * 10 + (digit - '0');
  return negative ? -magnitude : magnitude;
}

NumberRange AboveInteger(Int128 bound, bool exclusive) {
  auto least = static_cast<double>(bound);
  // Past 2^53 the nearest double, or its shortest spelling, may be on the wrong side.
  const auto falls_short = [&] {
    const auto exact = static_cast<Int128>(least);
    if (exact < bound || (exclusive && exact == bound)) return true;
    if (std::abs(least) <= 0x1p53) return false;
    const auto order =
        bound > 0 ? Decimal(least) <=> Decimal(bound) : Decimal(-bound) <=> Decimal(-least);
    return exclusive ? std::is_lteq(order) : std::is_lt(order);
  };
  if (falls_short()) least = NextUp(least);
  return {.least_integer = bound + (exclusive ? 1 : 0), .least = least};
}

NumberRange AboveDouble(double bound, bool exclusive) {
  constexpr double kPastIntegers = 1.5e38;
  const double floor = std::floor(std::clamp(bound, -kPastIntegers, kPastIntegers));
  const Int128 least_integer = static_cast<Int128>(floor) + (exclusive || floor < bound ? 1 : 0);
  return {.least_integer = std::max(least_integer, -NumberRange::kLargestInteger),
          .least = exclusive ? NextUp(bound) : bound};
}

// The numbers above `bound` times `sign`.
NumberRange AboveSigned(const Value& bound, int sign, bool exclusive) {
  if (const std::optional<Int128> integer = ExactInteger(bound)) {
    return AboveInteger(sign * *integer, exclusive);
  }
  const bool rounded = bound.As<double>() == nullptr;
  return AboveDouble(sign * bound.AsNumber().value_or(0), exclusive || rounded);
}

}  // namespace

Decimal::Decimal(Int128 integer) {
  for (; integer > 0; integer /= 10, ++scale) {
    const auto digit = static_cast<char>('0' + integer % 10);
    if (digit != '0' || !digits.empty()) digits.insert(digits.begin(), digit);
  }
}

Decimal::Decimal(double number) {
  std::array<char, 32> text;
  char* const end =
      std::to_chars(text.data(), text.data() + text.size(), number, std::chars_format::scientific)
          .ptr;
  char* const e = std::find(text.data(), end, 'e');
  digits.assign(text.data(), e);
  std::erase(digits, '.');
  std::from_chars(e + (e[1] == '+' ? 2 : 1), end, scale);
  ++scale;
}

NumberRange NumberRange::Above(const Value& bound, bool exclusive) {
  return AboveSigned(bound, 1, exclusive);
}

NumberRange NumberRange::Below(const Value& bound, bool exclusive) {
  return AboveSigned(bound, -1, exclusive).Negated();
}

Status NumberRange::Intersect(const NumberRange& other) {
  least_integer = std::max(least_integer, other.least_integer);
  most_integer = std::min(most_integer, other.most_integer);
  least = std::max(least, other.least);
  most = std::min(most, other.most);
  if (multiple == 0 || other.multiple == 0) {
    multiple = std::max(multiple, other.multiple);
    return {};
  }
  const Int128 common = Int128{multiple / std::gcd(multiple, other.multiple)} * other.multiple;
  if (common > kLargestMultiple) {
    return InvalidArgument("multipleOf {} and {} have no common multiple up to 2^53", multiple,
                           other.multiple);
  }
  multiple = static_cast<Index>(common);
  return {};
}

}  // namespace kimi::grammar
