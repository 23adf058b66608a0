#include "grammar/string_masker.h"

#include <algorithm>
#include <optional>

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

template <typename Key, typename Make>
const TokenMask& FindOrMake(HashMap<Key, TokenMask>& masks, const Key& key, Make make) {
  if (const auto known = masks.find(key); known != masks.end()) return known->second;
  if (masks.size() == kMostMasks) masks.clear();
  return masks.emplace(key, make()).first->second;
}

}  // namespace

void StringMasker::Allow(const StringPrefix& prefix, TokenMask& mask) {
  tokens_.AllowLong(prefix, mask);
  // A list of words allows few tokens, and never the same ones twice in a row.
  if (prefix.shape.listed()) return tokens_.AllowShort(prefix, mask);
  const auto make = [&] { return MakeShort(prefix); };
  const std::optional<std::vector<std::uint32_t>> outlook = Outlook(prefix);
  if (!outlook) return mask.Allow(make());
  mask.Allow(FindOrMake(by_outlook_, *outlook, make));
}

TokenMask StringMasker::MakeShort(const StringPrefix& prefix) {
  const TokenMask& within = FindOrMake(within_alphabet_, &prefix.shape, [&] {
    TokenMask made(tokens_.vocabulary_size());
    tokens_.AllowWithin(prefix.shape.alphabet(), made);
    return made;
  });
  TokenMask loose(tokens_.vocabulary_size());
  tokens_.AllowShort(prefix, loose);
  TokenMask exact(tokens_.vocabulary_size());
  exact.AllowCommon(loose, within);
  return exact;
}

}  // namespace kimi::grammar
