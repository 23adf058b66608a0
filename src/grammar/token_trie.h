// The vocabulary, arranged for masking.
#pragma once

#include <string_view>
#include <vector>

#include "base/numeric.h"
#include "grammar/plain_tokens.h"
#include "grammar/symbol_tree.h"
#include "kimi/common.h"

namespace kimi {

// Built once for a tokenizer. Immutable, and safe to use from any thread.
class TokenTrie {
 public:
  // Borrows the bytes. An empty view marks a token that is not text, which no JSON may use. Every
  // single byte must be a token, or an output may reach a point where none fits.
  explicit TokenTrie(std::vector<std::string_view> bytes_by_id);

  Index size() const { return std::ssize(bytes_); }
  std::string_view bytes(TokenId id) const { return bytes_[id]; }

  // Every token that is text, by its bytes.
  const grammar::SymbolTree& all() const { return all_; }

  // The same tokens in two parts, for the inside of a string. The second is small.
  const grammar::PlainTokens& plain() const { return plain_; }
  const grammar::SymbolTree& not_plain() const { return not_plain_; }

 private:
  std::vector<std::string_view> bytes_;
  grammar::SymbolTree all_;
  grammar::PlainTokens plain_;
  grammar::SymbolTree not_plain_;
};

}  // namespace kimi
