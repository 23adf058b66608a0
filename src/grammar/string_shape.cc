#include "grammar/string_shape.h"

#include "base/status.h"

namespace kimi::grammar {

Result<StringShape> StringShape::Create(Automaton automaton, Counts lengths, bool listed,
                                        Budget& budget) {
  const Index row_steps = automaton.size() + automaton.edge_count();
  KIMI_RETURN_IF_ERROR(budget.Spend(32 + 4 * row_steps));
  StringShape shape(std::move(automaton), lengths, listed);
  std::vector<std::int32_t> row = DistancesToAccept(shape.automaton_);
  shape.alphabet_ = LiveChars(shape.automaton_, row);
  shape.excess_ = row;
  for (; shape.last_row_ < lengths.least; ++shape.last_row_) {
    KIMI_RETURN_IF_ERROR(budget.Spend(8 + row_steps));
    std::vector<std::int32_t> next(row.size(), kNever);
    for (State state = kStart; state < std::ssize(row); ++state) {
      for (const Automaton::Edge& edge : shape.automaton_.edges(state)) {
        next[state] = std::min(next[state], row[edge.target]);
      }
    }
    if (next == row) break;
    row = std::move(next);
    shape.excess_.insert(shape.excess_.end(), row.begin(), row.end());
  }
  return shape;
}

CharSet StringShape::LiveChars(const Automaton& automaton,
                               std::span<const std::int32_t> distances) {
  std::vector<CharRange> chars;
  for (State state = kStart; state < automaton.size(); ++state) {
    for (const Automaton::Edge& edge : automaton.edges(state)) {
      if (distances[edge.target] != kNever) chars.push_back(edge.chars);
    }
  }
  return CharSet(std::move(chars));
}

// Breadth first, backwards from the accepting states.
std::vector<std::int32_t> StringShape::DistancesToAccept(const Automaton& automaton) {
  std::vector<std::vector<State>> sources(automaton.size());
  std::vector<std::int32_t> distances(automaton.size(), kNever);
  std::vector<State> reached;
  for (State state = kStart; state < automaton.size(); ++state) {
    for (const Automaton::Edge& edge : automaton.edges(state)) {
      sources[edge.target].push_back(state);
    }
    if (automaton.accepting(state)) {
      distances[state] = 0;
      reached.push_back(state);
    }
  }
  for (std::size_t i = 0; i < reached.size(); ++i) {
    for (const State source : sources[reached[i]]) {
      if (distances[source] != kNever) continue;
      distances[source] = distances[reached[i]] + 1;
      reached.push_back(source);
    }
  }
  return distances;
}

bool StringShape::Continues(State state, Index length, CharRange chars) const {
  return std::ranges::any_of(automaton_.edges(state, chars), [&](const Automaton::Edge& edge) {
    return Viable(edge.target, length + 1);
  });
}

}  // namespace kimi::grammar
