// Deterministic finite automata over characters.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/numeric.h"
#include "grammar/budget.h"
#include "grammar/char_set.h"
#include "kimi/result.h"

namespace kimi::grammar {

using State = std::int32_t;
inline constexpr State kStart = 0;
inline constexpr State kNoState = -1;

// Edges carry ranges, so the size does not depend on the alphabet. A state need not lead to an
// accepting one.
class Automaton {
 public:
  struct Edge {
    CharRange chars;
    State target;
  };

  static Automaton Anything();

  // Accepts just `words`, which must be ascending and distinct.
  static Automaton OfWords(std::span<const std::u32string> words);

  // Accepts what both do.
  static Result<Automaton> Intersect(const Automaton& a, const Automaton& b, Budget& budget);

  // States are added in the order of their numbers, each followed by its edges, ascending.
  void AddState(bool accepting);
  void AddEdge(CharRange chars, State target);

  State size() const { return static_cast<State>(states_.size()); }
  Index edge_count() const { return std::ssize(edges_); }
  bool accepting(State state) const { return states_[state].accepting; }

  std::span<const Edge> edges(State state) const {
    return {edges_.data() + states_[state].begin, edges_.data() + states_[state].end};
  }

  // The edges that take any of `chars`.
  std::span<const Edge> edges(State state, CharRange chars) const;

  State Next(State state, char32_t c) const {
    const std::span<const Edge> all = edges(state);
    if (all.empty()) return kNoState;
    // A binary search with no branch on `c`, which a walk of the vocabulary would mispredict.
    const Edge* edge = all.data();
    for (std::size_t size = all.size(); size > 1; size -= size / 2) {
      edge += edge[size / 2].chars.first <= c ? size / 2 : 0;
    }
    return c - edge->chars.first <= edge->chars.last - edge->chars.first ? edge->target : kNoState;
  }

  bool Accepts(std::u32string_view text) const;

 private:
  struct Row {
    std::int32_t begin;  // In edges_.
    std::int32_t end;
    bool accepting;
  };

  std::vector<Row> states_;
  std::vector<Edge> edges_;
};

// Fails if a pattern's automaton may not have so many states.
Status CheckStateCount(Index states);

}  // namespace kimi::grammar
