#include "grammar/json_cursor.h"

#include <algorithm>
#include <memory>
#include <string_view>
#include <utility>

namespace kimi::grammar {
namespace {

using Outcome = CharDecoder::Outcome;

constexpr std::string_view kWords[] = {"null", "true", "false"};  // By type.
constexpr Candidate kFreeKey = {kAnyString, kStart};

std::optional<Type> TypeStartedBy(std::uint8_t byte) {
  switch (byte) {
    case 'n':
      return kNull;
    case 't':
      return kTrue;
    case 'f':
      return kFalse;
    case '"':
      return kString;
    case '[':
      return kArray;
    case '{':
      return kObject;
    default:
      return byte == '-' || (byte >= '0' && byte <= '9') ? std::optional(kNumber) : std::nullopt;
  }
}

}  // namespace

JsonCursor::JsonCursor(const Grammar& grammar)
    : grammar_(&grammar), container_(std::make_shared<Container>(grammar)), key_(grammar.names) {}

bool JsonCursor::Feed(std::uint8_t byte) {
  switch (phase_) {
    case Phase::kInKey:
      return FeedKey(byte);
    case Phase::kInString:
      return FeedString(byte);
    case Phase::kInNumber:
      return FeedNumber(byte);
    case Phase::kInWord:
      return FeedWord(byte);
    default:
      return FeedPunctuation(byte);
  }
}

bool JsonCursor::complete() const {
  if (container_->depth() != outer_depth_) return false;
  if (phase_ == Phase::kBeforeKey) return !container_->Close().empty();  // After EndValue().
  JsonCursor ended = *this;
  return ended.EndValue() && !ended.container_->Close().empty();
}

std::optional<StringPosition> JsonCursor::string_position() const {
  if (!decoder_.between_chars()) return std::nullopt;
  const bool bare_controls = decoder_.spelling() != Spelling::kJson;
  if (phase_ == Phase::kInString) return StringPosition{candidates_, length_, bare_controls};
  if (phase_ == Phase::kInKey && any_key_) return StringPosition{{&kFreeKey, 1}, 0, bare_controls};
  return std::nullopt;
}

bool JsonCursor::EnterRoot() {
  outer_depth_ = 1;
  return StartValue('{');
}

bool JsonCursor::BeginKey(Spelling spelling) {
  phase_ = Phase::kInKey;
  key_ = KeyReader(grammar_->names);
  decoder_ = CharDecoder(spelling);
  any_key_ = container_->TakesUnnamedKeys();
  return any_key_ || container_->TakesOneOf(key_.names());
}

bool JsonCursor::BeginValue(TypeSet types) {
  if (types != Only(kString)) {
    phase_ = Phase::kBeforeValue;
    allowed_types_ = types;
    return true;
  }
  const bool viable = StartValue('"');
  decoder_ = CharDecoder(Spelling::kRaw);
  return viable;
}

bool JsonCursor::EndValue() {
  if (container_->depth() != outer_depth_) return false;
  if (phase_ == Phase::kInNumber && !FinishNumber()) return false;
  const bool raw = phase_ == Phase::kInString && decoder_.spelling() == Spelling::kRaw;
  if (raw && !(decoder_.between_chars() && FinishString())) return false;
  if (phase_ != Phase::kAfterValue) return false;
  container_ = std::make_shared<Container>(WithValue());
  phase_ = Phase::kBeforeKey;
  return true;
}

bool JsonCursor::FeedPunctuation(std::uint8_t byte) {
  const bool outermost = container_->depth() == outer_depth_;
  if (byte == ' ') return !outermost && !std::exchange(after_space_, true);
  after_space_ = false;
  if (outermost) return phase_ == Phase::kBeforeValue && StartValue(byte);

  if (byte == ']' || byte == '}') {
    if (phase_ == Phase::kAfterValue) return FinishContainer(WithValue(), byte);
    const Phase opened = container_->type() == kArray ? Phase::kBeforeValue : Phase::kBeforeKey;
    return phase_ == opened && container_->empty() && FinishContainer(*container_, byte);
  }
  switch (phase_) {
    case Phase::kBeforeKey:
      return byte == '"' && BeginKey(Spelling::kJson);
    case Phase::kBeforeColon:
      phase_ = Phase::kBeforeValue;
      return byte == ':';
    case Phase::kBeforeValue:
      return StartValue(byte);
    default:
      if (byte != ',') return false;
      container_ = std::make_shared<Container>(WithValue());
      phase_ = container_->type() == kArray ? Phase::kBeforeValue : Phase::kBeforeKey;
      return container_->CanGrow();
  }
}

bool JsonCursor::FeedKey(std::uint8_t byte) {
  switch (decoder_.Feed(byte)) {
    case Outcome::kInvalid:
      break;
    case Outcome::kPartial:
      return any_key_ || std::ranges::any_of(decoder_.possible(), [&](CharRange chars) {
               return container_->TakesOneOf(key_.NamesAfter(chars));
             });
    case Outcome::kChar:
      key_.Feed(decoder_.character());
      return any_key_ || container_->TakesOneOf(key_.names());
    case Outcome::kEnd:
      phase_ = Phase::kBeforeColon;
      value_key_ = key_.key();
      return container_->Takes(value_key_);
  }
  return false;
}

template <typename Keep>
bool JsonCursor::Retain(Keep keep) {
  auto kept = candidates_.begin();
  for (Candidate candidate : candidates_) {
    if (keep(candidate)) *kept++ = candidate;
  }
  if (kept != candidates_.end()) candidates_.erase(kept, candidates_.end());
  return !candidates_.empty();
}

bool JsonCursor::FeedString(std::uint8_t byte) {
  switch (decoder_.Feed(byte)) {
    case Outcome::kInvalid:
      break;
    case Outcome::kPartial:
      return Retain([&](const Candidate& candidate) {
        return std::ranges::any_of(decoder_.possible(), [&](CharRange chars) {
          return grammar_->strings[candidate.shape].Continues(candidate.state, length_, chars);
        });
      });
    case Outcome::kChar:
      ++length_;
      return Retain([&](Candidate& candidate) {
        const StringShape& shape = grammar_->strings[candidate.shape];
        candidate.state = shape.automaton().Next(candidate.state, decoder_.character());
        return shape.Viable(candidate.state, length_);
      });
    case Outcome::kEnd:
      return FinishString();
  }
  return false;
}

bool JsonCursor::FeedNumber(std::uint8_t byte) {
  if (!NumberText::Uses(byte)) {
    const bool ends_number = byte == ' ' || byte == ',' || byte == ']' || byte == '}';
    return ends_number && FinishNumber() && FeedPunctuation(byte);
  }
  return number_.Feed(byte) && Retain([&](const Candidate& candidate) {
           return grammar_->numbers[candidate.shape].Viable(number_);
         });
}

bool JsonCursor::FeedWord(std::uint8_t byte) {
  const std::string_view word = kWords[type_];
  if (static_cast<char>(byte) != word[length_]) return false;
  if (++length_ == std::ssize(word)) phase_ = Phase::kAfterValue;
  return true;
}

bool JsonCursor::StartValue(std::uint8_t first) {
  const std::optional<Type> type = TypeStartedBy(first);
  if (!type || !Has(std::exchange(allowed_types_, kAllTypes), *type)) return false;
  type_ = *type;
  candidates_ = container_->Expect(value_key_, type_);
  if (candidates_.empty()) return false;
  length_ = 0;
  switch (type_) {
    case kNumber:
      phase_ = Phase::kInNumber;
      number_ = {};
      return FeedNumber(first);
    case kString:
      phase_ = Phase::kInString;
      decoder_ = CharDecoder(Spelling::kJson);
      return true;
    case kArray:
    case kObject:
      phase_ = type_ == kArray ? Phase::kBeforeValue : Phase::kBeforeKey;
      container_ = std::make_shared<Container>(container_, value_key_, type_, candidates_);
      return true;
    default:
      phase_ = Phase::kInWord;
      return FeedWord(first);
  }
}

bool JsonCursor::FinishString() {
  phase_ = Phase::kAfterValue;
  return Retain([&](const Candidate& candidate) {
    return grammar_->strings[candidate.shape].Accepts(candidate.state, length_);
  });
}

bool JsonCursor::FinishNumber() {
  phase_ = Phase::kAfterValue;
  return Retain([&](const Candidate& candidate) {
    return grammar_->numbers[candidate.shape].Accepts(number_);
  });
}

bool JsonCursor::FinishContainer(const Container& container, std::uint8_t closer) {
  if (static_cast<char>(closer) != (container.type() == kArray ? ']' : '}')) return false;
  phase_ = Phase::kAfterValue;
  type_ = container.type();
  value_key_ = container.key_in_parent();
  candidates_ = container.Close();
  container_ = Container::Pointer(container.parent());  // Which may free `container`.
  return !candidates_.empty();
}

}  // namespace kimi::grammar
