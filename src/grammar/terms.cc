#include "grammar/terms.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/errors.h"
#include "grammar/sorted.h"

namespace kimi::grammar {
namespace {

Index Cost(const Term& term) { return 16 + std::ssize(term); }

}  // namespace

Result<Terms> Expander::Expand(std::span<const RuleId> ids, Terms given) {
  for (const RuleId id : ids) {
    if (id == kAnythingRule) continue;
    KIMI_ASSIGN_OR_RETURN(const Terms* terms, ExpandRule(id, 0));
    KIMI_ASSIGN_OR_RETURN(given, Conjoin(given, *terms, id));
  }
  return given;
}

TypeSet Expander::TypesOf(const Term& term) const {
  TypeSet types = kAllTypes;
  for (const RuleId id : term) types &= rules_.keywords(id).types;
  return types;
}

Result<const Terms*> Expander::ExpandRule(RuleId id, int depth) {
  Entry& entry = entries_[id];
  if (entry.progress == Entry::Progress::kDone) return &entry.terms;
  if (entry.progress == Entry::Progress::kStarted) {
    return InvalidArgument("the schema at {} refers to itself with no array or object in between",
                           rules_.Pointer(id));
  }
  if (depth > kMaxIndirections) {
    return InvalidArgument("the schema at {} is behind more than {} levels of $ref, allOf or anyOf",
                           rules_.Pointer(id), kMaxIndirections);
  }
  entry.progress = Entry::Progress::kStarted;

  const Rule& rule = rules_.rules[id];
  Terms terms = {rule.has_keywords ? Term{id} : Term()};
  for (const RuleId part : rule.all_of) {
    KIMI_ASSIGN_OR_RETURN(const Terms* more, ExpandRule(part, depth + 1));
    KIMI_ASSIGN_OR_RETURN(terms, Conjoin(terms, *more, id));
  }
  for (const std::vector<RuleId>& branches : rule.any_of) {
    Terms choices;
    for (const RuleId branch : branches) {
      KIMI_ASSIGN_OR_RETURN(const Terms* more, ExpandRule(branch, depth + 1));
      for (const Term& term : *more) {
        KIMI_RETURN_IF_ERROR(budget_.Spend(Cost(term)));
        choices.push_back(term);
      }
    }
    KIMI_RETURN_IF_ERROR(Normalize(choices, id));
    KIMI_ASSIGN_OR_RETURN(terms, Conjoin(terms, choices, id));
  }
  entry = {Entry::Progress::kDone, std::move(terms)};
  return &entry.terms;
}

Result<Terms> Expander::Conjoin(const Terms& a, const Terms& b, RuleId where) {
  Terms product;
  for (const Term& x : a) {
    for (const Term& y : b) {
      Term both;
      std::ranges::set_union(x, y, std::back_inserter(both));
      KIMI_RETURN_IF_ERROR(budget_.Spend(Cost(both)));
      if (TypesOf(both) != 0) product.push_back(std::move(both));
    }
  }
  KIMI_RETURN_IF_ERROR(Normalize(product, where));
  return product;
}

Status Expander::Normalize(Terms& terms, RuleId where) const {
  SortDistinct(terms);
  if (!terms.empty() && terms.front().empty()) terms.resize(1);  // Every value meets that one.
  if (std::ssize(terms) <= kMaxAlternatives) return {};
  return InvalidArgument("the schema at {} has {} alternatives, and the limit is {}",
                         rules_.Pointer(where), terms.size(), kMaxAlternatives);
}

}  // namespace kimi::grammar
