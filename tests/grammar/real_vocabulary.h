// K3's vocabulary, for the tests, the driver and the benchmark.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "grammar/matcher.h"
#include "text/bpe_tokenizer.h"

namespace kimi::test {

struct RealVocabulary {
  // `reference_data` is what KIMI_REFERENCE_DATA names. Throws Error if it cannot be read.
  explicit RealVocabulary(const std::filesystem::path& reference_data);

  // In `text`, the names of control tokens stand for them.
  std::vector<TokenId> Encode(std::string_view text) const {
    return tokenizer.Encode(text, /*parse_control_tokens=*/true).value();
  }

  Vocabulary vocabulary;
  BpeTokenizer tokenizer;
  std::vector<std::string_view> bytes;  // As TokenTrie takes them.
  TokenTrie trie;
  TagTokens tags;
};

}  // namespace kimi::test
