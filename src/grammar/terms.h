// Multiplies out $ref, allOf and anyOf.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "grammar/budget.h"
#include "grammar/rules.h"
#include "kimi/result.h"

namespace kimi::grammar {

// Met by a value that meets the Keywords of all these rules, which are ascending.
using Term = std::vector<RuleId>;

// Met by a value that meets any of them. Ascending and distinct, so equal ones compare equal.
using Terms = std::vector<Term>;

class Expander {
 public:
  // Borrows both.
  Expander(const Rules& rules, Budget& budget)
      : rules_(rules), budget_(budget), entries_(rules.rules.size()) {}

  // What it takes to meet both `given` and every rule of `ids`.
  Result<Terms> Expand(std::span<const RuleId> ids, Terms given = {Term()});

  TypeSet TypesOf(const Term& term) const;

 private:
  struct Entry {
    enum class Progress : std::uint8_t { kNone, kStarted, kDone };
    Progress progress = Progress::kNone;
    Terms terms;
  };

  Result<const Terms*> ExpandRule(RuleId id, int depth);
  Result<Terms> Conjoin(const Terms& a, const Terms& b, RuleId where);
  Status Normalize(Terms& terms, RuleId where) const;

  const Rules& rules_;
  Budget& budget_;
  std::vector<Entry> entries_;  // By rule.
};

}  // namespace kimi::grammar
