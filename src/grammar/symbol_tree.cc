#include "grammar/symbol_tree.h"

#include <algorithm>

namespace kimi::grammar {

void SymbolTree::Add(std::u32string_view symbols, TokenId token) {
  // The last node is always new, so that tokens which are spelled alike each have their own.
  const std::size_t shareable = std::min(path_.size(), symbols.size() - 1);
  std::size_t shared = 0;
  while (shared < shareable && nodes_[path_[shared]].symbol == symbols[shared]) ++shared;
  CloseBelow(shared);
  for (const char32_t symbol : symbols.substr(shared)) {
    path_.push_back(static_cast<std::int32_t>(nodes_.size()));
    const auto depth = static_cast<std::int32_t>(path_.size());
    nodes_.push_back({.symbol = symbol, .depth = depth, .deepest = depth, .token = kNoToken});
  }
  nodes_.back().token = token;
  depth_ = std::max(depth_, nodes_.back().depth);
}

void SymbolTree::Finish() {
  CloseBelow(0);
  nodes_.shrink_to_fit();
}

void SymbolTree::CloseBelow(std::size_t depth) {
  while (path_.size() > depth) {
    Node& node = nodes_[path_.back()];
    node.end = static_cast<std::int32_t>(nodes_.size());
    path_.pop_back();
    if (path_.empty()) break;
    Node& parent = nodes_[path_.back()];
    parent.deepest = std::max(parent.deepest, node.deepest);
  }
}

}  // namespace kimi::grammar
