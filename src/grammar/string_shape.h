// A set of strings: those of certain lengths that an automaton accepts.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "grammar/automaton.h"
#include "grammar/budget.h"
#include "grammar/counts.h"
#include "kimi/result.h"

namespace kimi::grammar {

// A prefix is known by its state and its length in characters. Keeping the length out of the
// automaton makes a maxLength of millions cost nothing.
class StringShape {
 public:
  // `listed` says that the automaton is just a list of words.
  static Result<StringShape> Create(Automaton automaton, Counts lengths, bool listed,
                                    Budget& budget);

  const Automaton& automaton() const { return automaton_; }
  const CharSet& alphabet() const { return alphabet_; }  // Has every character of every string.
  Index max_length() const { return lengths_.most; }
  bool listed() const { return listed_; }
  bool empty() const { return !Viable(kStart, 0); }

  // Whether some string of the set has this prefix. `state` may be kNoState.
  bool Viable(State state, Index length) const {
    if (state == kNoState) return false;
    const Index lacking = std::max<Index>(lengths_.least - length, 0);
    const std::int32_t excess = excess_[std::min(lacking, last_row_) * automaton_.size() + state];
    return excess != kNever && length + lacking + excess <= lengths_.most;
  }

  // Whether the prefix stays viable with one of `chars` after it.
  bool Continues(State state, Index length, CharRange chars) const;

  bool Accepts(State state, Index length) const {
    return automaton_.accepting(state) && lengths_.contains(length);
  }

 private:
  static constexpr std::int32_t kNever = std::numeric_limits<std::int32_t>::max();

  StringShape(Automaton automaton, Counts lengths, bool listed)
      : automaton_(std::move(automaton)), lengths_(lengths), listed_(listed) {}

  static std::vector<std::int32_t> DistancesToAccept(const Automaton& automaton);
  static CharSet LiveChars(const Automaton& automaton, std::span<const std::int32_t> distances);

  Automaton automaton_;
  CharSet alphabet_;
  Counts lengths_;
  bool listed_;

  // Row n, by state: by how much the shortest accepted ending of n characters or more exceeds n.
  // Rows are kept up to the least length, or until one repeats, as all later ones then do.
  std::vector<std::int32_t> excess_;
  Index last_row_ = 0;
};

}  // namespace kimi::grammar
