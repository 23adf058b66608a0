// Turns rules into nodes and shapes.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <queue>
#include <span>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/hash_map.h"
#include "grammar/budget.h"
#include "grammar/grammar.h"
#include "grammar/rules.h"
#include "grammar/terms.h"
#include "kimi/result.h"

namespace kimi::grammar {

// Where several rules bind one value, their keywords are merged, and so in turn are the rules for
// its parts. Equal Terms share a node, which is what ends recursion.
class GrammarBuilder {
 public:
  enum class Purpose : std::uint8_t {
    kGenerate,  // Any validator accepts what a node holds.
    kDisprove,  // No validator accepts what a node lacks. Patterns and optional parts are ignored.
  };

  // Borrows all three.
  GrammarBuilder(const Rules& rules, Expander& expander, Budget& budget, Purpose purpose)
      : rules_(rules), expander_(expander), budget_(budget), purpose_(purpose) {}

  // The node of the values that meet `given` and every rule of `ids`.
  Result<NodeId> Add(std::span<const RuleId> ids, Terms given = {Term()});

  Result<Grammar> Build() &&;

 private:
  using Words = std::vector<std::u32string>;

  // The merged keywords about strings, less `words`: patterns, least length and most length.
  using StringKey = std::tuple<std::vector<PatternId>, Index, Index>;

  void CollectNames();
  Result<Node> BuildNode(const Terms& terms);
  Result<std::optional<ShapeId>> AddShape(Type type, const Term& term, Words& words);
  Result<std::optional<ShapeId>> AddNumber(const Term& term);
  Result<std::optional<ShapeId>> AddString(const Term& term, Words& words);
  Result<ShapeId> AddOpenString(const StringKey& key);
  Result<ShapeId> AddWords(Words words);
  Result<ShapeId> AddArray(const Term& term);
  Result<ShapeId> AddObject(const Term& term);

  // The node for a part of a value, to which each rule of `term` applies the rule `pick` gives.
  template <typename Pick>
  Result<NodeId> AddPart(const Term& term, Pick pick);

  const Rules& rules_;
  Expander& expander_;
  Budget& budget_;
  Purpose purpose_;

  Grammar grammar_;
  std::queue<Terms> waiting_;  // Of the nodes that have a number and are yet to be built.
  std::map<std::string_view, NameId> names_;
  HashMap<Terms, NodeId> nodes_;
  std::map<NumberRange, ShapeId> numbers_;
  HashMap<StringKey, ShapeId> strings_;
  HashMap<Term, ShapeId> arrays_;
  HashMap<Term, ShapeId> objects_;
};

}  // namespace kimi::grammar
