// A float is 0.digits times a power of ten, its scale. For any first digits, the scales that bring
// them within bounds form one range, and the text is viable if it can still spell one of those.

#include "grammar/number_shape.h"

#include <algorithm>
#include <limits>

namespace kimi::grammar {
namespace {

using Phase = NumberText::Phase;

// Without an exponent. Any smaller, and a bound's 17 digits might not fit after the zeros.
constexpr int kLeastPlainScale = std::numeric_limits<double>::max_digits10 - kMaxDigits;

// The scale of a text that has a significand, were it to have no more whole digits or exponent.
int PlainScale(const NumberText& text) { return text.digit_count - text.fraction_digits; }

}  // namespace

struct NumberShape::Side::Scales {
  bool Meet(int from, int to) const { return std::max(least, from) <= std::min(most, to); }

  // Whether the exponent may have such a sign and a magnitude in this range.
  bool MeetExponents(bool negative, int from, int to) const {
    return negative ? Meet(1 - to, 1 - from) : Meet(1 + from, 1 + to);
  }

  int least = 1;
  int most = 0;
};

NumberShape::Side::Side(const NumberRange& range)
    : least_integer_(std::max<Int128>(range.least_integer, 0)),
      most_integer_(range.most_integer),
      multiple_(range.multiple) {
  if (multiple_ != 0) return;
  float_zero_ = range.least <= 0 && range.most >= 0;
  const double least = std::max(range.least, std::numeric_limits<double>::denorm_min());
  if (least <= range.most) floats_ = {Decimal(least), Decimal(range.most)};
}

bool NumberShape::Side::empty() const {
  return !float_zero_ && !floats_ && !HasInteger(0, most_integer_);
}

bool NumberShape::Side::Viable(const NumberText& text) const {
  if (text.phase == Phase::kSign) return !empty();
  return (text.phase == Phase::kWhole && ViableAsInteger(text)) || ViableAsFloat(text);
}

bool NumberShape::Side::Accepts(const NumberText& text) const {
  if (text.phase == Phase::kWhole) return HasInteger(text.whole, text.whole);
  if (text.phase != Phase::kFraction && text.phase != Phase::kExponent) return false;
  if (text.digit_count == 0) return float_zero_;
  const Scales scales = ScalesOf(text.significand(), /*finished=*/true);
  if (text.phase == Phase::kFraction) return scales.Meet(PlainScale(text), PlainScale(text));
  return scales.MeetExponents(text.exponent_negative, text.exponent, text.exponent);
}

bool NumberShape::Side::HasInteger(Int128 least, Int128 most) const {
  least = std::max(least, least_integer_);
  most = std::min(most, most_integer_);
  return least <= most && (multiple_ <= 1 || most - most % multiple_ >= least);
}

bool NumberShape::Side::ViableAsInteger(const NumberText& text) const {
  Int128 least = text.whole;
  Int128 most = text.whole;
  for (int digits = text.digit_count; !HasInteger(least, most); ++digits) {
    if (least == 0 || least > most_integer_ || digits == kMaxDigits) return false;
    least *= 10;
    most = most * 10 + 9;
  }
  return true;
}

bool NumberShape::Side::ViableAsFloat(const NumberText& text) const {
  if (text.digit_count == 0) {
    if (float_zero_ || !floats_) return float_zero_;
    return Scales{floats_->least.scale, floats_->most.scale}.Meet(kLeastPlainScale,
                                                                  -text.fraction_digits);
  }

  const Scales scales = ScalesOf(text.significand(), /*finished=*/text.phase >= Phase::kE);
  if (text.phase >= Phase::kExponentSign) {
    int least = text.exponent;
    int most = text.exponent;
    for (int digits = text.exponent_digits; digits <= kMaxExponentDigits; ++digits) {
      if (scales.MeetExponents(text.exponent_negative, least, most)) return true;
      least *= 10;
      most = most * 10 + 9;
    }
    return false;
  }
  if (text.may_have_exponent()) return scales.least <= scales.most;
  const int scale = PlainScale(text);
  return scale >= kLeastPlainScale &&
         scales.Meet(scale, text.phase == Phase::kWhole ? kMaxDigits : scale);
}

NumberShape::Side::Scales NumberShape::Side::ScalesOf(std::string_view digits,
                                                      bool finished) const {
  if (!floats_) return {};
  const auto& [least, most] = *floats_;
  const std::string_view trimmed = digits.substr(0, digits.find_last_not_of('0') + 1);
  const bool too_small = trimmed < least.digits && (finished || !least.digits.starts_with(digits));
  const bool too_large = trimmed > most.digits;
  return {least.scale + (too_small ? 1 : 0), most.scale - (too_large ? 1 : 0)};
}

}  // namespace kimi::grammar
