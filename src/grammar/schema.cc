#include "grammar/schema.h"

#include <array>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "grammar/grammar_builder.h"

namespace kimi {
namespace grammar {
namespace {

// oneOf is matched as anyOf, which is right only if no value meets two of its branches.
Status CheckBranchesAreDisjoint(const Rules& rules, Expander& expander, Budget& budget) {
  struct Overlap {
    RuleId owner;
    std::size_t first;
    std::size_t second;
    NodeId node;
  };
  GrammarBuilder builder(rules, expander, budget, GrammarBuilder::Purpose::kDisprove);
  std::vector<Overlap> overlaps;
  for (RuleId id = 0; id < std::ssize(rules.rules); ++id) {
    const std::vector<RuleId>& branches = rules.rules[id].one_of;
    for (std::size_t j = 1; j < branches.size(); ++j) {
      for (std::size_t i = 0; i < j; ++i) {
        KIMI_RETURN_IF_ERROR(budget.Spend(16));
        KIMI_ASSIGN_OR_RETURN(const NodeId node,
                              builder.Add(std::array{branches[i], branches[j]}, {Term{id}}));
        overlaps.push_back({id, i, j, node});
      }
    }
  }
  if (overlaps.empty()) return {};

  KIMI_ASSIGN_OR_RETURN(const Grammar grammar, std::move(builder).Build());
  for (const Overlap& overlap : overlaps) {
    if (grammar.nodes[overlap.node].depth == kNoDepth) continue;
    return Unsupported(
        "schema keyword \"oneOf\" at {}: a value might meet both branch {} and branch {}; use "
        "anyOf, or tell them apart by type or by a required const",
        rules.Pointer(overlap.owner), overlap.first, overlap.second);
  }
  return {};
}

Result<Grammar> CompileGrammar(const Value& schema, bool object_only, Budget& budget) {
  KIMI_ASSIGN_OR_RETURN(const Rules rules, ReadRules(schema, budget));
  Expander expander(rules, budget);
  KIMI_RETURN_IF_ERROR(CheckBranchesAreDisjoint(rules, expander, budget));

  GrammarBuilder builder(rules, expander, budget, GrammarBuilder::Purpose::kGenerate);
  KIMI_ASSIGN_OR_RETURN(
      const NodeId root,
      builder.Add(std::array{object_only ? kObjectRule : kAnythingRule, rules.root}));
  KIMI_ASSIGN_OR_RETURN(Grammar grammar, std::move(builder).Build());
  if (grammar.nodes[root].depth == kNoDepth) {
    return InvalidArgument(
        "no {} meets the schema; look for keywords that contradict each other, or a required "
        "property that recurses without end",
        object_only ? "object" : "value");
  }
  grammar.document = static_cast<ShapeId>(grammar.arrays.size());
  grammar.arrays.push_back({.later_items = root, .items = {1, 1}});
  return grammar;
}

}  // namespace
}  // namespace grammar

Result<std::shared_ptr<const Schema>> Schema::Compile(const Value& schema, bool object_only) {
  grammar::Budget budget;
  KIMI_ASSIGN_OR_RETURN(auto compiled, grammar::CompileGrammar(schema, object_only, budget));
  return std::make_shared<const Schema>(std::make_unique<grammar::Grammar>(std::move(compiled)),
                                        budget.spent());
}

Schema::Schema(std::unique_ptr<const grammar::Grammar> grammar, Index steps)
    : grammar_(std::move(grammar)), steps_(steps) {}

Schema::~Schema() = default;

}  // namespace kimi
