// Thompson's construction, then the subset construction.

#include "grammar/pattern.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "base/hash_map.h"
#include "grammar/regex_parser.h"
#include "grammar/sorted.h"

namespace kimi::grammar {
namespace {

using StateSet = std::vector<State>;

// A nondeterministic automaton. It borrows the character sets of its Regex.
class Nfa {
 public:
  enum class Op : std::uint8_t { kMatch, kChar, kFork, kTextStart, kTextEnd };

  struct Step {
    Op op;
    State next = kNoState;
    State other = kNoState;          // Of kFork.
    const CharSet* chars = nullptr;  // Of kChar.
  };

  struct Position {
    bool at_start = false;
    bool at_end = false;
  };

  static constexpr State kMatched = 0;

  explicit Nfa(Budget& budget) : budget_(budget) {}

  const Step& operator[](State state) const { return steps_[state]; }

  // Gives the state from which `regex` leads to `next`.
  Result<State> Add(const Regex& regex, State next) {
    KIMI_RETURN_IF_ERROR(budget_.Spend(4));
    switch (regex.kind) {
      case Regex::Kind::kChar:
        return AddStep({.op = Op::kChar, .next = next, .chars = &regex.chars});
      case Regex::Kind::kTextStart:
        return AddStep({Op::kTextStart, next});
      case Regex::Kind::kTextEnd:
        return AddStep({Op::kTextEnd, next});
      case Regex::Kind::kChoice:
        return AddChoice(regex, next);
      case Regex::Kind::kRepeat:
        return AddRepeat(regex, next);
      case Regex::Kind::kSequence:
        break;
    }
    for (auto part = regex.parts.rbegin(); part != regex.parts.rend(); ++part) {
      KIMI_ASSIGN_OR_RETURN(next, Add(*part, next));
    }
    return next;
  }

  // The states, ascending, that wait for a character or the end after all free moves from `open`.
  // Once the pattern is found the rest is of no account, so that gives just kMatched.
  Result<StateSet> Close(StateSet open, Position position) {
    visits_.resize(steps_.size());
    ++visit_;
    StateSet closed;
    Index moves = 0;
    for (; !open.empty(); ++moves) {
      const State state = open.back();
      open.pop_back();
      if (std::exchange(visits_[state], visit_) == visit_) continue;
      const Step& step = steps_[state];
      if (step.op == Op::kFork) {
        open.insert(open.end(), {step.next, step.other});
      } else if (step.op == Op::kTextStart) {
        if (position.at_start) open.push_back(step.next);
      } else if (step.op == Op::kTextEnd && position.at_end) {
        open.push_back(step.next);
      } else {
        closed.push_back(state);
      }
    }
    KIMI_RETURN_IF_ERROR(budget_.Spend(8 + 2 * moves));
    if (visits_[kMatched] == visit_) return StateSet{kMatched};
    std::ranges::sort(closed);
    return closed;
  }

 private:
  Result<State> AddStep(Step step) {
    steps_.push_back(step);
    KIMI_RETURN_IF_ERROR(CheckStateCount(std::ssize(steps_)));
    return static_cast<State>(steps_.size() - 1);
  }

  Result<State> AddChoice(const Regex& choice, State next) {
    KIMI_ASSIGN_OR_RETURN(State entry, Add(choice.parts.front(), next));
    for (const Regex& part : std::span(choice.parts).subspan(1)) {
      KIMI_ASSIGN_OR_RETURN(const State branch, Add(part, next));
      KIMI_ASSIGN_OR_RETURN(entry, AddStep({Op::kFork, entry, branch}));
    }
    return entry;
  }

  Result<State> AddRepeat(const Regex& repeat, State next) {
    const Regex& part = repeat.parts.front();
    State entry = next;
    if (repeat.most) {
      // Each optional copy skips straight to `next`, which keeps the sets of states small.
      for (Index i = repeat.least; i < *repeat.most; ++i) {
        KIMI_ASSIGN_OR_RETURN(const State copy, Add(part, entry));
        KIMI_ASSIGN_OR_RETURN(entry, AddStep({Op::kFork, next, copy}));
      }
    } else {
      KIMI_ASSIGN_OR_RETURN(entry, AddStep({Op::kFork, next}));
      KIMI_ASSIGN_OR_RETURN(steps_[entry].other, Add(part, entry));
    }
    for (Index i = 0; i < repeat.least; ++i) {
      KIMI_ASSIGN_OR_RETURN(entry, Add(part, entry));
    }
    return entry;
  }

  Budget& budget_;
  std::vector<Step> steps_ = {{Op::kMatch}};
  std::vector<std::int32_t> visits_;  // By state: the last Close() that saw it.
  std::int32_t visit_ = 0;
};

class SubsetBuilder {
 public:
  SubsetBuilder(Nfa& nfa, Budget& budget) : nfa_(nfa), budget_(budget) {}

  Result<Automaton> Build(State entry) && {
    // The start shares its number with no other state, since only there does ^ hold.
    KIMI_ASSIGN_OR_RETURN(sets_.emplace_back(), nfa_.Close({entry}, {.at_start = true}));
    for (State state = kStart; state < std::ssize(sets_); ++state) {
      const StateSet set = std::move(sets_[state]);
      KIMI_ASSIGN_OR_RETURN(const StateSet ending,
                            nfa_.Close(set, {.at_start = state == kStart, .at_end = true}));
      automaton_.AddState(ending == StateSet{Nfa::kMatched});
      KIMI_RETURN_IF_ERROR(AddEdges(set));
    }
    return std::move(automaton_);
  }

 private:
  struct Move {
    CharRange chars;
    State next;
  };

  std::vector<Move> Moves(const StateSet& set) const {
    std::vector<Move> moves;
    for (const State state : set) {
      const Nfa::Step& step = nfa_[state];
      if (step.op == Nfa::Op::kTextEnd) continue;
      const bool matched = step.op == Nfa::Op::kMatch;
      for (const CharRange& range : (matched ? all_ : *step.chars).ranges()) {
        moves.push_back({range, matched ? state : step.next});
      }
    }
    return moves;
  }

  // Cuts the characters into spans within which the same moves apply.
  Status AddEdges(const StateSet& set) {
    for (const State state : set) {
      const CharSet* chars = nfa_[state].chars;
      if (chars != nullptr) KIMI_RETURN_IF_ERROR(budget_.Spend(8 * chars->ranges().size()));
    }
    const std::vector<Move> moves = Moves(set);
    std::vector<char32_t> cuts;
    for (const Move& move : moves) cuts.insert(cuts.end(), {move.chars.first, move.chars.last + 1});
    SortDistinct(cuts);

    std::vector<StateSet> targets(cuts.size());
    for (const Move& move : moves) {
      const Index first = std::ranges::lower_bound(cuts, move.chars.first) - cuts.begin();
      Index span = first;
      for (; cuts[span] <= move.chars.last; ++span) targets[span].push_back(move.next);
      KIMI_RETURN_IF_ERROR(budget_.Spend(span - first));
    }
    for (std::size_t span = 0; span < cuts.size(); ++span) {
      if (targets[span].empty()) continue;
      KIMI_ASSIGN_OR_RETURN(StateSet target, nfa_.Close(std::move(targets[span]), {}));
      const auto [place, added] = numbers_.try_emplace(std::move(target), sets_.size());
      if (added) sets_.push_back(place->first);
      automaton_.AddEdge({cuts[span], cuts[span + 1] - 1}, place->second);
    }
    return CheckStateCount(std::ssize(sets_));
  }

  Nfa& nfa_;
  Budget& budget_;
  const CharSet all_ = CharSet::All();
  Automaton automaton_;
  std::vector<StateSet> sets_;  // By state of the automaton, until it is added.
  HashMap<StateSet, State> numbers_;
};

}  // namespace

Result<Automaton> CompilePattern(std::string_view pattern, Budget& budget) {
  KIMI_ASSIGN_OR_RETURN(const Regex regex, ParseRegex(pattern));
  KIMI_RETURN_IF_ERROR(budget.Spend(128 * std::ssize(pattern)));  // A class can be many ranges.
  Nfa nfa(budget);
  KIMI_ASSIGN_OR_RETURN(State entry, nfa.Add(regex, Nfa::kMatched));

  // A search may skip any text first, which is futile if the pattern only matches at the start.
  const Regex any_text = {.kind = Regex::Kind::kRepeat,
                          .parts = {{Regex::Kind::kChar, CharSet::All()}}};
  KIMI_ASSIGN_OR_RETURN(const StateSet unanchored, nfa.Close({entry}, {}));
  if (!unanchored.empty()) {
    KIMI_ASSIGN_OR_RETURN(entry, nfa.Add(any_text, entry));
  }
  return SubsetBuilder(nfa, budget).Build(entry);
}

}  // namespace kimi::grammar
