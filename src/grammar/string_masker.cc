#include "grammar/string_masker.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace kimi::grammar {
namespace {

constexpr std::size_t kMostMasks = 64;
constexpr std::size_t kLargestOutlook = 1 << 13;

// Level by level, each state's edges as their range and the place of their target in the next
// level. Unset if that is too much to be worth comparing.
std::optional<std::vector<std::uint32_t>> Outlook(const StringPrefix& prefix) {
  constexpr std::uint32_t kEndOfState = kLastChar + 1;
  std::vector<std::uint32_t> outlook = {prefix.bare_controls};
  std::vector<State> level = {prefix.state};
  std::vector<State> next;
  for (Index ahead = 1; ahead <= PlainTokens::kLongestShort; ++ahead) {
    for (const State state : level) {
      for (const Automaton::Edge& edge : prefix.shape.automaton().edges(state)) {
        if (!prefix.shape.Viable(edge.target, prefix.length + ahead)) continue;
        const auto place =
            static_cast<std::uint32_t>(std::ranges::find(next, edge.target) - next.begin());
        if (place == next.size()) next.push_back(edge.target);
        outlook.insert(outlook.end(), {edge.chars.first, edge.chars.last, place});
        if (outlook.size() > kLargestOutlook) return std::nullopt;
      }
      outlook.push_back(kEndOfState);
    }
    level.swap(next);
    next.clear();
  }
  return outlook;
}

}  // namespace

void StringMasker::Allow(const StringPrefix& prefix, TokenMask& mask) {
  tokens_.AllowLong(prefix, mask);
  // A list of words allows few tokens, and never the same ones twice in a row.
  auto outlook = prefix.shape.listed() ? std::nullopt : Outlook(prefix);
  if (!outlook) return tokens_.AllowShort(prefix, mask);

  auto known = masks_.find(*outlook);
  if (known == masks_.end()) {
    TokenMask made(tokens_.vocabulary_size());
    tokens_.AllowShort(prefix, made);
    if (masks_.size() == kMostMasks) masks_.clear();
    known = masks_.emplace(*std::move(outlook), std::move(made)).first;
  }
  mask.Allow(known->second);
}

}  // namespace kimi::grammar
