// A position in the arguments of a K3 tool call that are being held to a grammar.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "grammar/grammar.h"
#include "grammar/json_cursor.h"

namespace kimi::grammar {

enum class Tag : std::uint8_t { kOpen, kClose, kSep };

// Reads any number of «open»argument key="KEY" type="TYPE"«sep»VALUE«close»argument«sep» as the
// members of the root object. It is copied, and fails, as a JsonCursor is and does.
class ArgumentCursor {
 public:
  explicit ArgumentCursor(const Grammar& grammar);

  bool Feed(std::uint8_t byte);
  bool Feed(Tag tag);
  bool complete() const { return phase_ == Phase::kBetween && json_.complete(); }
  std::optional<StringPosition> string_position() const;

 private:
  enum class Phase : std::uint8_t {
    kNoObject,  // The grammar has none, so nothing is allowed.
    kBetween,
    kBeforeKey,
    kKey,
    kType,
    kValue,
    kClosing,
  };

  bool Enter(Phase phase);
  bool FeedLiteral(std::string_view literal, std::uint8_t byte);
  bool FeedType(std::uint8_t byte);
  bool BeginValue();

  JsonCursor json_;
  Phase phase_;
  std::uint8_t matched_ = 0;  // Bytes of this phase's fixed text.
  TypeSet types_ = 0;         // In kType, those that may follow and whose text starts so.
};

}  // namespace kimi::grammar
