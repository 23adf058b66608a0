#include "grammar/plain_tokens.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>

#include "base/utf8.h"

namespace kimi::grammar {
namespace {

constexpr Index kLongestMasked = 32;  // Few tokens have more characters.
constexpr std::size_t kMostTracked = 16;

using States = absl::InlinedVector<State, kMostTracked + 1>;

// What patterns commonly allow, from narrow to wide. Only the last has control characters.
std::vector<CharSet> Alphabets() {
  const CharSet space = {{' ', ' '}};
  const CharSet lower = {{'a', 'z'}};
  const CharSet letters = lower | CharSet{{'A', 'Z'}};
  const CharSet word = letters | CharSet{{'0', '9'}, {'_', '_'}};
  const CharSet ascii = {{'!', '~'}};
  const CharSet han = {{0x4E00, 0x9FA5}};
  const CharSet visible =
      ascii | CharSet{{0xA1, 0x167F},   {0x1681, 0x1FFF}, {0x200B, 0x2027},   {0x2030, 0x205E},
                      {0x2060, 0x2FFF}, {0x3001, 0xFEFE}, {0xFF00, kLastChar}};
  return {lower, letters, lower | space,   letters | space,    word,          ascii, ascii | space,
          han,   visible, visible | space, {{' ', kLastChar}}, CharSet::All()};
}

// Adds the states that `chars` lead to. False if some character has no edge.
bool AddTargets(const Automaton& automaton, State state, CharRange chars, States& targets) {
  char32_t next = chars.first;
  for (const Automaton::Edge& edge : automaton.edges(state, chars)) {
    if (edge.chars.first > next) return false;
    next = edge.chars.last + 1;
    if (std::ranges::count(targets, edge.target) == 0) targets.push_back(edge.target);
    if (targets.size() > kMostTracked) return false;
  }
  return next > chars.last;
}

// A number of characters, at most `limit`, such that any so many of `alphabet` may follow.
Index SureLength(const StringShape& shape, State state, Index length, const CharSet& alphabet,
                 Index limit) {
  States states = {state};
  bool settled = false;  // Whether one more character leads to the same states.
  for (Index sure = 0; sure < limit; ++sure) {
    if (!settled) {
      States targets;
      for (const State from : states) {
        for (const CharRange& chars : alphabet.ranges()) {
          if (!AddTargets(shape.automaton(), from, chars, targets)) return sure;
        }
      }
      settled = targets == states;
      states = targets;
    }
    const auto viable = [&](State to) { return shape.Viable(to, length + sure + 1); };
    if (!std::ranges::all_of(states, viable)) return sure;
  }
  return limit;
}

}  // namespace

bool PlainTokens::IsPlain(std::string_view bytes) {
  return bytes.find_first_of("\"\\&") == std::string_view::npos && IsValidUtf8(bytes);
}

PlainTokens::PlainTokens(Index tokens) : up_to_length_(kLongestMasked + 1, TokenMask(tokens)) {
  for (const CharSet& alphabet : Alphabets()) slices_.push_back({alphabet, TokenMask(tokens)});
}

void PlainTokens::Add(std::u32string_view chars, TokenId token) {
  Slice& slice = *std::ranges::find_if(slices_, [&](const Slice& candidate) {
    return std::ranges::all_of(chars, [&](char32_t c) { return candidate.alphabet.contains(c); });
  });
  slice.tokens.Allow(token);
  slice.tree.Add(chars, token);
  if (std::ssize(chars) <= kLongestMasked) up_to_length_[chars.size()].Allow(token);
}

void PlainTokens::Finish() {
  for (Slice& slice : slices_) slice.tree.Finish();
  for (Index n = 1; n <= kLongestMasked; ++n) up_to_length_[n].Allow(up_to_length_[n - 1]);
}

void PlainTokens::Allow(const StringShape& shape, State state, Index length, bool bare_controls,
                        TokenMask& mask) const {
  const Index room = shape.max_length() - length;
  std::vector<State> states = {state};  // By depth in the tree.
  for (const Slice& slice : std::span(slices_).first(slices_.size() - (bare_controls ? 0 : 1))) {
    const auto starts = [&](CharRange chars) { return shape.Continues(state, length, chars); };
    if (std::ranges::none_of(slice.alphabet.ranges(), starts)) continue;

    const Index longest = std::min<Index>(room, slice.tree.depth());
    const Index sure =
        SureLength(shape, state, length, slice.alphabet, std::min(longest, kLongestMasked));
    if (sure > 0) mask.AllowCommon(slice.tokens, up_to_length_[sure]);
    if (sure == longest) continue;

    states.resize(slice.tree.depth() + 1);
    slice.tree.Walk(mask, [&](const SymbolTree::Node& node) {
      if (node.deepest <= sure) return false;
      states[node.depth] = shape.automaton().Next(states[node.depth - 1], node.symbol);
      return shape.Viable(states[node.depth], length + node.depth);
    });
  }
}

}  // namespace kimi::grammar
