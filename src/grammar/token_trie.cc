#include "grammar/token_trie.h"

#include <algorithm>
#include <string>
#include <utility>

#include "grammar/char_set.h"

namespace kimi {

TokenTrie::TokenTrie(std::vector<std::string_view> bytes_by_id)
    : bytes_(std::move(bytes_by_id)), plain_(size()) {
  std::vector<std::pair<std::string_view, TokenId>> sorted;
  for (TokenId id = 0; id < size(); ++id) {
    if (!bytes_[id].empty()) sorted.emplace_back(bytes_[id], id);
  }
  std::ranges::sort(sorted);  // By unsigned bytes, which for UTF-8 is also by characters.

  std::u32string symbols;
  for (const auto& [bytes, id] : sorted) {
    symbols.clear();
    for (const char byte : bytes) symbols += static_cast<unsigned char>(byte);
    all_.Add(symbols, id);
    if (grammar::PlainTokens::IsPlain(bytes)) {
      plain_.Add(grammar::ToChars(bytes), id);
    } else {
      not_plain_.Add(symbols, id);
    }
  }
  all_.Finish();
  plain_.Finish();
  not_plain_.Finish();
}

}  // namespace kimi
