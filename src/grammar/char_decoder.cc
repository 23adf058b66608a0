#include "grammar/char_decoder.h"

#include <algorithm>
#include <bit>
#include <string_view>

namespace kimi::grammar {
namespace {

using Outcome = CharDecoder::Outcome;

constexpr char32_t kFirstPaired = 0x10000;
constexpr CharRange kNoChars = {1, 0};
constexpr CharRange kBelowSurrogates = {0, kFirstHighSurrogate - 1};
constexpr CharRange kAboveSurrogates = {kLastSurrogate + 1, kLastChar};

CharRange Overlap(CharRange a, CharRange b) {
  return {std::max(a.first, b.first), std::min(a.last, b.last)};
}

bool IsEmpty(CharRange range) { return range.first > range.last; }

// The values that start with `prefix` and have so many more bits.
CharRange WithPrefix(char32_t prefix, int bits) {
  return {prefix << bits, ((prefix + 1) << bits) - 1};
}

char32_t PairBase(char32_t high) { return kFirstPaired + ((high - kFirstHighSurrogate) << 10); }

}  // namespace

Outcome CharDecoder::Feed(std::uint8_t byte) {
  switch (phase_) {
    case Phase::kBetween:
      return Begin(byte);
    case Phase::kUtf8:
      return ContinueUtf8(byte);
    case Phase::kEscape:
      return ContinueEscape(byte);
    case Phase::kHex:
    case Phase::kPairHex:
      return ContinueHex(byte);
    case Phase::kPairBackslash:
      phase_ = Phase::kPairU;
      return byte == '\\' ? Outcome::kPartial : Outcome::kInvalid;
    case Phase::kPairU:
      phase_ = Phase::kPairHex;
      return byte == 'u' ? Outcome::kPartial : Outcome::kInvalid;
    case Phase::kEntity:
      return ContinueEntity(byte);
  }
  return Outcome::kInvalid;
}

Outcome CharDecoder::Begin(std::uint8_t byte) {
  if (byte >= 0x80) {
    const int length = std::countl_one(byte);
    if (length < 2 || length > 4) return Outcome::kInvalid;
    constexpr char32_t kShortest[] = {0x80, 0x800, kFirstPaired};  // Lower ones are overlong.
    count_ = length - 1;
    value_ = byte & (0x7F >> length);
    const CharRange chars =
        Overlap(WithPrefix(value_, 6 * count_), {kShortest[length - 2], kLastChar});
    return Await(Phase::kUtf8, Overlap(chars, kBelowSurrogates), Overlap(chars, kAboveSurrogates));
  }
  if (byte == '"' && spelling_ != Spelling::kRaw) return Outcome::kEnd;
  if (spelling_ == Spelling::kJson) {
    if (byte < ' ') return Outcome::kInvalid;
    if (byte == '\\') return Await(Phase::kEscape, kBelowSurrogates, kAboveSurrogates);
  } else if (spelling_ == Spelling::kAttribute && byte == '&') {
    count_ = 1;
    return Await(Phase::kEntity, {'"', '"'}, {'&', '&'});
  }
  return Finish(byte);
}

Outcome CharDecoder::ContinueUtf8(std::uint8_t byte) {
  if ((byte & 0xC0) != 0x80) return Outcome::kInvalid;
  value_ = value_ << 6 | (byte & 0x3F);
  if (--count_ == 0) return Finish(value_);
  return Narrow(WithPrefix(value_, 6 * count_));
}

Outcome CharDecoder::ContinueEscape(std::uint8_t byte) {
  if (byte == 'u') {
    phase_ = Phase::kHex;
    count_ = 4;
    value_ = 0;
    return Outcome::kPartial;
  }
  const std::size_t i = std::string_view("\"\\/bfnrt").find(static_cast<char>(byte));
  return i == std::string_view::npos ? Outcome::kInvalid : Finish(U"\"\\/\b\f\n\r\t"[i]);
}

Outcome CharDecoder::ContinueHex(std::uint8_t byte) {
  const int digit = HexDigit(byte);
  if (digit < 0) return Outcome::kInvalid;
  value_ = value_ << 4 | digit;
  const CharRange units = WithPrefix(value_, 4 * --count_);

  if (phase_ == Phase::kPairHex) {
    const CharRange lows = Overlap(units, {kFirstLowSurrogate, kLastSurrogate});
    if (IsEmpty(lows)) return Outcome::kInvalid;
    const char32_t offset = pair_base_ - kFirstLowSurrogate;
    return count_ == 0 ? Finish(value_ + offset)
                       : Narrow({lows.first + offset, lows.last + offset});
  }

  const CharRange highs = Overlap(units, {kFirstHighSurrogate, kFirstLowSurrogate - 1});
  const CharRange paired =
      IsEmpty(highs) ? kNoChars : CharRange{PairBase(highs.first), PairBase(highs.last + 1) - 1};
  const CharRange single =
      Overlap(units, units.first <= kLastSurrogate ? kBelowSurrogates : kAboveSurrogates);
  if (count_ > 0) return Await(Phase::kHex, single, paired);
  if (!IsEmpty(single)) return Finish(value_);
  pair_base_ = paired.first;
  count_ = 4;
  value_ = 0;
  return Await(Phase::kPairBackslash, paired, kNoChars);
}

Outcome CharDecoder::ContinueEntity(std::uint8_t byte) {
  if (count_ == 1) value_ = byte == 'a' ? '&' : '"';
  const std::string_view entity = value_ == '&' ? "&amp;" : "&quot;";
  if (static_cast<char>(byte) != entity[count_]) return Outcome::kInvalid;
  return ++count_ == entity.size() ? Finish(value_) : Narrow({value_, value_});
}

Outcome CharDecoder::Narrow(CharRange chars) {
  return Await(phase_, Overlap(possible_[0], chars),
               possible_count_ > 1 ? Overlap(possible_[1], chars) : kNoChars);
}

Outcome CharDecoder::Await(Phase phase, CharRange chars, CharRange more_chars) {
  phase_ = phase;
  possible_count_ = 0;
  for (const CharRange range : {chars, more_chars}) {
    if (!IsEmpty(range)) possible_[possible_count_++] = range;
  }
  return possible_count_ > 0 ? Outcome::kPartial : Outcome::kInvalid;
}

Outcome CharDecoder::Finish(char32_t c) {
  phase_ = Phase::kBetween;
  value_ = c;
  return Outcome::kChar;
}

}  // namespace kimi::grammar
