#include "grammar/plain_tokens.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>

#include "base/utf8.h"

namespace kimi::grammar {
namespace {

constexpr std::size_t kMostTracked = 16;

using States = absl::InlinedVector<State, kMostTracked + 1>;

// What patterns commonly allow, from narrow to wide. Only the last has control characters.
std::vector<CharSet> Alphabets() {
  const CharSet lower = {{'a', 'z'}};
  const CharSet letters = lower | CharSet{{'A', 'Z'}};
  const CharSet word = letters | CharSet{{'0', '9'}, {'_', '_'}};
  const CharSet ascii = {{'!', '~'}};
  const CharSet han = {{0x4E00, 0x9FA5}};
  const CharSet spaces_and_controls = {{0, ' '},         {0x7F, 0xA0},     {0x1680, 0x1680},
                                       {0x2000, 0x200A}, {0x2028, 0x202F}, {0x205F, 0x205F},
                                       {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
  const CharSet visible = ~spaces_and_controls;
  return {lower,         letters,
          word,          ascii,
          han,           (visible & ~ascii) | letters,
          visible,       {{' ', kLastChar}},
          CharSet::All()};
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
Index SureLength(const StringPrefix& prefix, const CharSet& alphabet, Index limit) {
  States states = {prefix.state};
  bool settled = false;  // Whether one more character leads to the same states.
  for (Index sure = 0; sure < limit; ++sure) {
    if (!settled) {
      States targets;
      for (const State from : states) {
        for (const CharRange& chars : alphabet.ranges()) {
          if (!AddTargets(prefix.shape.automaton(), from, chars, targets)) return sure;
        }
      }
      settled = targets == states;
      states = targets;
    }
    const auto viable = [&](State to) { return prefix.shape.Viable(to, prefix.length + sure + 1); };
    if (!std::ranges::all_of(states, viable)) return sure;
  }
  return limit;
}

// Allows the tokens of `tree` that may follow, though it may skip those up to the length `known`.
void Walk(const SymbolTree& tree, const StringPrefix& prefix, Index known, TokenMask& mask) {
  const char32_t lowest = prefix.bare_controls ? 0 : ' ';
  std::vector<State> states(tree.depth() + 1, prefix.state);  // By depth.
  tree.Walk(mask, [&](const SymbolTree::Node& node) {
    if (node.deepest <= known || node.symbol < lowest) return false;
    states[node.depth] = prefix.shape.automaton().Next(states[node.depth - 1], node.symbol);
    return prefix.shape.Viable(states[node.depth], prefix.length + node.depth);
  });
}

}  // namespace

bool PlainTokens::IsPlain(std::string_view bytes) {
  return bytes.find_first_of("\"\\&") == std::string_view::npos && IsValidUtf8(bytes);
}

PlainTokens::PlainTokens(Index vocabulary_size)
    : up_to_length_(kLongestShort + 1, TokenMask(vocabulary_size)) {
  for (const CharSet& chars : Alphabets()) slices_.push_back({chars, TokenMask(vocabulary_size)});
  spaced_slices_ = slices_;
}

void PlainTokens::Add(std::u32string_view chars, TokenId token) {
  if (std::ssize(chars) > kLongestShort) return long_.Add(chars, token);
  const bool spaced = chars.size() > 1 && chars.front() == ' ';
  if (spaced) chars.remove_prefix(1);
  Slice& slice = *std::ranges::find_if(spaced ? spaced_slices_ : slices_, [&](const Slice& s) {
    return std::ranges::all_of(chars, [&](char32_t c) { return s.alphabet.contains(c); });
  });
  slice.tokens.Allow(token);
  slice.tree.Add(chars, token);
  up_to_length_[chars.size()].Allow(token);
}

void PlainTokens::Finish() {
  for (Slice& slice : slices_) slice.tree.Finish();
  for (Slice& slice : spaced_slices_) slice.tree.Finish();
  long_.Finish();
  for (Index n = 1; n <= kLongestShort; ++n) up_to_length_[n].Allow(up_to_length_[n - 1]);
}

void PlainTokens::AllowWithin(const CharSet& alphabet, TokenMask& mask) const {
  const CharSet foreign = ~alphabet;
  const auto allow = [&](const Slice& slice) {
    if ((slice.alphabet & foreign).empty()) return mask.Allow(slice.tokens);
    slice.tree.Walk(mask, [&](const SymbolTree::Node& n) { return alphabet.contains(n.symbol); });
  };
  std::ranges::for_each(slices_, allow);
  if (alphabet.contains(' ')) std::ranges::for_each(spaced_slices_, allow);
}

void PlainTokens::AllowShort(const StringPrefix& prefix, TokenMask& mask) const {
  const StringPrefix spaced = {prefix.shape, prefix.shape.automaton().Next(prefix.state, ' '),
                               prefix.length + 1, prefix.bare_controls};
  const bool space_fits = spaced.shape.Viable(spaced.state, spaced.length);
  for (std::size_t i = 0; i < slices_.size() - (prefix.bare_controls ? 0 : 1); ++i) {
    AllowSlice(slices_[i], prefix, mask);
    if (space_fits) AllowSlice(spaced_slices_[i], spaced, mask);
  }
}

void PlainTokens::AllowLong(const StringPrefix& prefix, TokenMask& mask) const {
  Walk(long_, prefix, 0, mask);
}

void PlainTokens::AllowSlice(const Slice& slice, const StringPrefix& prefix,
                             TokenMask& mask) const {
  const auto starts = [&](CharRange chars) {
    return prefix.shape.Continues(prefix.state, prefix.length, chars);
  };
  if (std::ranges::none_of(slice.alphabet.ranges(), starts)) return;

  const Index room = prefix.shape.max_length() - prefix.length;
  const Index longest = std::min<Index>(room, slice.tree.depth());
  const Index sure = prefix.shape.listed()
                         ? 0
                         : SureLength(prefix, slice.alphabet & prefix.shape.alphabet(), longest);
  if (sure > 0) mask.AllowCommon(slice.tokens, up_to_length_[sure]);
  if (sure < longest) Walk(slice.tree, prefix, sure, mask);
}

}  // namespace kimi::grammar
