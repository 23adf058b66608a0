#include "grammar/automaton.h"

#include <queue>
#include <utility>

#include "base/errors.h"
#include "base/hash_map.h"

namespace kimi::grammar {

Automaton Automaton::Anything() {
  Automaton automaton;
  automaton.AddState(true);
  const CharSet all = CharSet::All();
  for (const CharRange& range : all.ranges()) automaton.AddEdge(range, kStart);
  return automaton;
}

Automaton Automaton::OfWords(std::span<const std::u32string> words) {
  struct Prefix {
    std::span<const std::u32string> words;  // Those that start with it.
    std::size_t length;
  };
  Automaton automaton;
  std::queue<Prefix> waiting({{words, 0}});
  for (State last = kStart; !waiting.empty(); waiting.pop()) {
    std::span<const std::u32string> rest = waiting.front().words;
    const std::size_t length = waiting.front().length;
    const bool is_word = !rest.empty() && rest.front().size() == length;
    automaton.AddState(is_word);
    if (is_word) rest = rest.subspan(1);
    while (!rest.empty()) {
      const char32_t c = rest.front()[length];
      const auto end = std::ranges::find_if(rest, [&](auto& word) { return word[length] != c; });
      automaton.AddEdge({c, c}, ++last);
      waiting.push({{rest.begin(), end}, length + 1});
      rest = {end, rest.end()};
    }
  }
  return automaton;
}

Result<Automaton> Automaton::Intersect(const Automaton& a, const Automaton& b, Budget& budget) {
  Automaton product;
  std::vector<std::pair<State, State>> pairs = {{kStart, kStart}};
  HashMap<std::pair<State, State>, State> numbers = {{pairs.front(), kStart}};
  while (product.size() < std::ssize(pairs)) {
    const auto [in_a, in_b] = pairs[product.size()];
    KIMI_RETURN_IF_ERROR(CheckStateCount(std::ssize(pairs)));
    KIMI_RETURN_IF_ERROR(budget.Spend(8 + 4 * (a.edges(in_a).size() + b.edges(in_b).size())));
    product.AddState(a.accepting(in_a) && b.accepting(in_b));
    for (const Edge& x : a.edges(in_a)) {
      for (const Edge& y : b.edges(in_b, x.chars)) {
        const auto [place, added] = numbers.try_emplace({x.target, y.target}, pairs.size());
        if (added) pairs.push_back(place->first);
        product.AddEdge(
            {std::max(x.chars.first, y.chars.first), std::min(x.chars.last, y.chars.last)},
            place->second);
      }
    }
  }
  return product;
}

void Automaton::AddState(bool accepting) {
  const auto end = static_cast<std::int32_t>(edges_.size());
  states_.push_back({end, end, accepting});
}

void Automaton::AddEdge(CharRange chars, State target) {
  Row& row = states_.back();
  if (row.end > row.begin && edges_.back().target == target &&
      edges_.back().chars.last + 1 == chars.first) {
    edges_.back().chars.last = chars.last;
    return;
  }
  edges_.push_back({chars, target});
  ++row.end;
}

std::span<const Automaton::Edge> Automaton::edges(State state, CharRange chars) const {
  const std::span<const Edge> all = edges(state);
  return {std::ranges::partition_point(all, [&](auto& e) { return e.chars.last < chars.first; }),
          std::ranges::partition_point(all, [&](auto& e) { return e.chars.first <= chars.last; })};
}

bool Automaton::Accepts(std::u32string_view text) const {
  State state = kStart;
  for (const char32_t c : text) {
    state = Next(state, c);
    if (state == kNoState) return false;
  }
  return accepting(state);
}

Status CheckStateCount(Index states) {
  if (states <= kMaxPatternStates) return {};
  return InvalidArgument("matching takes more than {} states; simplify the pattern",
                         kMaxPatternStates);
}

}  // namespace kimi::grammar
