// A schema as it was written, checked and with its references resolved.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.h"
#include "grammar/automaton.h"
#include "grammar/budget.h"
#include "grammar/counts.h"
#include "grammar/number_range.h"
#include "grammar/types.h"
#include "kimi/result.h"

namespace kimi::grammar {

using RuleId = std::int32_t;
using PatternId = std::int32_t;

// Every set of rules starts with these.
inline constexpr RuleId kAnythingRule = 0;
inline constexpr RuleId kNothingRule = 1;
inline constexpr RuleId kObjectRule = 2;

// What one subschema asks by itself. Each part binds only values of the type that it is about.
struct Keywords {
  TypeSet types = kAllTypes;

  NumberRange numbers;

  Counts length;
  std::vector<PatternId> patterns;                  // Of `pattern` and `format`.
  Counts format_length;                             // Apart, since a validator may ignore `format`.
  std::optional<std::set<std::string_view>> words;  // The only strings allowed.

  Counts items;
  std::vector<RuleId> first_items;
  RuleId later_items = kAnythingRule;

  Counts members;
  std::map<std::string_view, RuleId> properties;
  RuleId other_properties = kAnythingRule;
  std::set<std::string_view> required;
};

// A subschema. An enum or const is spelled out as the rules that only its values meet.
struct Rule {
  Keywords keywords;
  bool has_keywords = true;  // False while they are all at their defaults.
  std::vector<RuleId> all_of;
  std::vector<std::vector<RuleId>> any_of;  // One of each list.
  std::vector<RuleId> one_of;               // Also in any_of. No value may meet two.

  // Where it is: the parent's pointer, if there is a parent, and then `path`.
  std::optional<RuleId> parent;
  std::string path;
};

// Borrows strings from the schema's Value.
struct Rules {
  const Keywords& keywords(RuleId id) const { return rules[id].keywords; }

  // A JSON pointer, fit for a message.
  std::string Pointer(RuleId id) const;

  std::deque<Rule> rules;
  std::vector<Automaton> patterns;
  RuleId root = kAnythingRule;
};

// Reads the subschemas that the root can reach.
Result<Rules> ReadRules(const Value& schema, Budget& budget);

}  // namespace kimi::grammar
