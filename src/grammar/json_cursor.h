// A position in a JSON text that is being held to a grammar.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "base/numeric.h"
#include "grammar/char_decoder.h"
#include "grammar/container.h"
#include "grammar/grammar.h"
#include "grammar/key_reader.h"
#include "grammar/number_text.h"

namespace kimi::grammar {

// A place between two characters of a string, where any text that keeps one of the candidates
// viable may follow.
struct StringPosition {
  std::span<const Candidate> candidates;
  Index length;
  bool bare_controls;  // Whether control characters need no escape.
};

// Cheap to copy, which is how one looks ahead. A function that moves the cursor gives false if the
// text could then no longer be completed, and the cursor is of no more use. Borrows the grammar.
class JsonCursor {
 public:
  explicit JsonCursor(const Grammar& grammar);

  bool Feed(std::uint8_t byte);
  bool complete() const;

  // Valid until the cursor moves. Unset in a key that must be one of certain names.
  std::optional<StringPosition> string_position() const;

  // These let another syntax take the place of the root object's braces and separators. Call
  // EnterRoot() first. For each member call BeginKey(), Feed() the key up to its closing quote,
  // call BeginValue(), Feed() the value, and call EndValue().
  bool EnterRoot();
  bool BeginKey(Spelling spelling);
  bool in_key() const { return phase_ == Phase::kInKey; }
  bool Expects(Type type) const { return !container_->Expect(value_key_, type).empty(); }
  bool BeginValue(TypeSet types);  // A string is then kRaw.
  bool EndValue();

 private:
  enum class Phase : std::uint8_t {
    kBeforeKey,
    kInKey,
    kBeforeColon,
    kBeforeValue,
    kInString,
    kInNumber,
    kInWord,      // Null, true or false.
    kAfterValue,  // Which container_ does not have yet.
  };

  bool FeedPunctuation(std::uint8_t byte);
  bool FeedKey(std::uint8_t byte);
  bool FeedString(std::uint8_t byte);
  bool FeedNumber(std::uint8_t byte);
  bool FeedWord(std::uint8_t byte);

  bool StartValue(std::uint8_t first);
  bool FinishString();
  bool FinishNumber();
  bool FinishContainer(const Container& container, std::uint8_t closer);
  Container WithValue() const { return container_->With(value_key_, type_, candidates_); }

  // Drops the candidates that fail `keep`, and says whether any are left.
  template <typename Keep>
  bool Retain(Keep keep);

  const Grammar* grammar_;
  Container::Pointer container_;
  Phase phase_ = Phase::kBeforeValue;
  bool after_space_ = false;
  bool any_key_ = false;  // Whether the key being read may be one that the grammar does not name.
  std::uint8_t outer_depth_ = 0;  // At this depth there is no punctuation.
  TypeSet allowed_types_ = kAllTypes;

  // The value being read, or just read.
  Type type_ = kNull;
  Key value_key_ = 0;
  Candidates candidates_;

  KeyReader key_;
  CharDecoder decoder_;
  Index length_ = 0;  // Of a string or word so far.
  NumberText number_;
};

}  // namespace kimi::grammar
