// The syntax of numbers.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace kimi::grammar {

__extension__ using Int128 = __int128;

inline constexpr int kMaxDigits = 38;  // On each side of the point. Int128 holds so many.
inline constexpr int kMaxExponentDigits = 3;

// The start of a JSON number whose digits are bounded, and which has an exponent only if one digit
// from 1 to 9 stands before the point.
struct NumberText {
  enum class Phase : std::uint8_t {  // What was read last.
    kNothing,
    kSign,
    kWhole,
    kPoint,
    kFraction,
    kE,
    kExponentSign,
    kExponent,
  };

  // Whether any number has such a byte.
  static bool Uses(std::uint8_t byte);

  // False if the byte cannot follow, after which the text is of no use.
  bool Feed(std::uint8_t byte);

  // The digits before the exponent, less leading zeros.
  std::string_view significand() const { return {digits.data(), digit_count}; }

  bool may_have_exponent() const { return whole >= 1 && whole <= 9; }

  Int128 whole = 0;
  std::int16_t exponent = 0;
  Phase phase = Phase::kNothing;
  bool negative = false;
  bool exponent_negative = false;
  std::uint8_t fraction_digits = 0;
  std::uint8_t exponent_digits = 0;
  std::uint8_t digit_count = 0;
  std::array<char, 2 * kMaxDigits> digits = {};
};

}  // namespace kimi::grammar
