#include "grammar/random_model.h"

#include <bit>
#include <string_view>

namespace kimi::test {
namespace {

constexpr int kClosingPercent = 35;

Index Count(const TokenMask& mask) {
  Index count = 0;
  for (const std::uint64_t word : mask.words()) count += word != 0 ? std::popcount(word) : 0;
  return count;
}

}  // namespace

RandomModel::RandomModel(const TokenTrie& trie, TagTokens tags, std::uint64_t seed)
    : closers_(trie.size()), random_(seed) {
  closers_.Allow(tags.close);
  for (TokenId id = 0; id < trie.size(); ++id) {
    const std::string_view bytes = trie.bytes(id);
    if (!bytes.empty() && bytes.find_first_not_of("\"]}") == bytes.npos) closers_.Allow(id);
  }
}

RandomModel::Output RandomModel::Generate(Matcher& matcher, Index max_tokens) {
  std::vector<TokenId> tokens;
  TokenMask allowed(closers_.size());
  TokenMask favoured(closers_.size());
  while (std::ssize(tokens) < max_tokens) {
    matcher.FillMask(allowed);
    const bool may_end = matcher.complete();
    favoured.ForbidAll();
    if (random_() % 100 < kClosingPercent) {
      if (may_end) return {Ending::kFinished, tokens};
      favoured.AllowCommon(allowed, closers_);
    }
    const TokenMask& choices = Count(favoured) > 0 ? favoured : allowed;
    const Index count = Count(choices);
    if (count == 0 && !may_end) return {Ending::kDeadEnd, tokens};
    const TokenId token = Draw(choices, count, may_end);
    if (token == kEnd) return {Ending::kFinished, tokens};
    tokens.push_back(token);
    if (!matcher.Accept(token)) return {Ending::kRefusedOwnMask, tokens};
  }
  return {Ending::kTooLong, tokens};
}

TokenId RandomModel::Draw(const TokenMask& allowed, Index count, bool may_end) {
  Index rank = random_() % (count + (may_end ? 1 : 0));
  TokenId first = 0;
  for (std::uint64_t word : allowed.words()) {
    if (rank < std::popcount(word)) {
      for (; rank > 0; --rank) word &= word - 1;
      return first + std::countr_zero(word);
    }
    rank -= std::popcount(word);
    first += 64;
  }
  return kEnd;
}

}  // namespace kimi::test
