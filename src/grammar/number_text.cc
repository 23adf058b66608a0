#include "grammar/number_text.h"

#include <utility>

namespace kimi::grammar {
namespace {

using Phase = NumberText::Phase;

bool IsDigit(std::uint8_t byte) { return byte >= '0' && byte <= '9'; }

bool FeedDigit(NumberText& text, int digit) {
  if (text.phase >= Phase::kE) {
    text.phase = Phase::kExponent;
    text.exponent = text.exponent * 10 + digit;
    return ++text.exponent_digits <= kMaxExponentDigits;
  }
  if (text.phase >= Phase::kPoint) {
    text.phase = Phase::kFraction;
    if (++text.fraction_digits > kMaxDigits) return false;
  } else {
    if (text.phase == Phase::kWhole && text.whole == 0) return false;
    if (text.digit_count == kMaxDigits) return false;
    text.phase = Phase::kWhole;
    text.whole = text.whole * 10 + digit;
  }
  if (digit != 0 || text.digit_count > 0) text.digits[text.digit_count++] = '0' + digit;
  return true;
}

}  // namespace

bool NumberText::Uses(std::uint8_t byte) {
  return IsDigit(byte) || byte == '-' || byte == '+' || byte == '.' || byte == 'e' || byte == 'E';
}

bool NumberText::Feed(std::uint8_t byte) {
  if (IsDigit(byte)) return FeedDigit(*this, byte - '0');
  if (byte == '.') return std::exchange(phase, Phase::kPoint) == Phase::kWhole;
  if (byte == 'e' || byte == 'E') {
    const Phase before = std::exchange(phase, Phase::kE);
    return may_have_exponent() && (before == Phase::kWhole || before == Phase::kFraction);
  }
  if (byte == '-' && phase == Phase::kNothing) {
    phase = Phase::kSign;
    negative = true;
    return true;
  }
  exponent_negative = byte == '-';
  return (byte == '-' || byte == '+') && std::exchange(phase, Phase::kExponentSign) == Phase::kE;
}

}  // namespace kimi::grammar
