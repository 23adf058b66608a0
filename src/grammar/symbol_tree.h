// A trie of tokens, laid out so that a walk is one pass over an array.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "grammar/token_mask.h"
#include "kimi/common.h"

namespace kimi::grammar {

class SymbolTree {
 public:
  static constexpr TokenId kNoToken = -1;

  struct Node {
    char32_t symbol;       // A byte or a character, as the tokens were spelled.
    std::int32_t depth;    // From 1.
    std::int32_t deepest;  // The greatest depth at or under it.
    std::int32_t end;      // The first node that is not under it.
    TokenId token;
  };

  // Tokens must come in ascending order of their symbols, of which there is at least one.
  void Add(std::u32string_view symbols, TokenId token);

  // Call once, after the last Add().
  void Finish();

  std::int32_t depth() const { return depth_; }

  // Calls `enter` on each node in preorder, skipping what is under one for which it gives false.
  // Allows the token of each for which it gives true.
  template <typename Enter>
  void Walk(TokenMask& mask, Enter enter) const {
    for (std::size_t i = 0; i < nodes_.size();) {
      const Node& node = nodes_[i];
      if (!enter(node)) {
        i = node.end;
        continue;
      }
      if (node.token != kNoToken) mask.Allow(node.token);
      ++i;
    }
  }

 private:
  void CloseBelow(std::size_t depth);

  std::vector<Node> nodes_;
  std::vector<std::int32_t> path_;  // While adding: the nodes of the last token.
  std::int32_t depth_ = 0;
};

}  // namespace kimi::grammar
