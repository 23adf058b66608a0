#include "grammar/argument_cursor.h"

namespace kimi::grammar {
namespace {

constexpr std::string_view kOpeningText = R"(argument key=")";
constexpr std::string_view kClosingText = "argument";

// By type: the header from after the key's closing quote.
constexpr std::string_view kTypeTexts[kTypeCount] = {
    R"( type="null")",   R"( type="boolean")", R"( type="boolean")", R"( type="number")",
    R"( type="string")", R"( type="array")",   R"( type="object")"};

template <typename Predicate>
TypeSet TypesWhere(Predicate holds) {
  TypeSet types = 0;
  for (const Type type : kTypes) types |= holds(type) ? Only(type) : 0;
  return types;
}

}  // namespace

ArgumentCursor::ArgumentCursor(const Grammar& grammar)
    : json_(grammar), phase_(json_.EnterRoot() ? Phase::kBetween : Phase::kNoObject) {}

bool ArgumentCursor::Feed(std::uint8_t byte) {
  switch (phase_) {
    case Phase::kBeforeKey:
      if (!FeedLiteral(kOpeningText, byte)) return false;
      return matched_ < kOpeningText.size() || Enter(Phase::kKey);
    case Phase::kKey:
      if (!json_.Feed(byte)) return false;
      if (json_.in_key()) return true;
      types_ = TypesWhere([&](Type type) { return json_.Expects(type); });
      return Enter(Phase::kType);
    case Phase::kType:
      return FeedType(byte);
    case Phase::kValue:
      return json_.Feed(byte);
    case Phase::kClosing:
      return FeedLiteral(kClosingText, byte);
    default:
      return false;
  }
}

bool ArgumentCursor::Feed(Tag tag) {
  switch (phase_) {
    case Phase::kBetween:
      return tag == Tag::kOpen && json_.BeginKey(Spelling::kAttribute) && Enter(Phase::kBeforeKey);
    case Phase::kType:
      return tag == Tag::kSep && BeginValue() && Enter(Phase::kValue);
    case Phase::kValue:
      return tag == Tag::kClose && json_.EndValue() && Enter(Phase::kClosing);
    case Phase::kClosing:
      return tag == Tag::kSep && matched_ == kClosingText.size() && Enter(Phase::kBetween);
    default:
      return false;
  }
}

std::optional<StringPosition> ArgumentCursor::string_position() const {
  return phase_ == Phase::kKey || phase_ == Phase::kValue ? json_.string_position() : std::nullopt;
}

bool ArgumentCursor::Enter(Phase phase) {
  phase_ = phase;
  matched_ = 0;
  return true;
}

bool ArgumentCursor::FeedLiteral(std::string_view literal, std::uint8_t byte) {
  if (matched_ >= literal.size()) return false;
  return static_cast<char>(byte) == literal[matched_++];
}

bool ArgumentCursor::FeedType(std::uint8_t byte) {
  types_ &= TypesWhere([&](Type type) {
    return matched_ < kTypeTexts[type].size() &&
           static_cast<char>(byte) == kTypeTexts[type][matched_];
  });
  ++matched_;
  return types_ != 0;
}

bool ArgumentCursor::BeginValue() {
  types_ &= TypesWhere([&](Type type) { return matched_ == kTypeTexts[type].size(); });
  return types_ != 0 && json_.BeginValue(types_);
}

}  // namespace kimi::grammar
