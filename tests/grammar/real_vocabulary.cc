#include "grammar/real_vocabulary.h"

namespace kimi::test {
namespace {

std::vector<std::string_view> TextBytes(const Vocabulary& vocabulary) {
  std::vector<std::string_view> bytes;
  bytes.reserve(vocabulary.tokens.size());
  for (const Vocabulary::Token& token : vocabulary.tokens) {
    bytes.push_back(token.kind == Vocabulary::Kind::kOrdinary ? token.bytes : std::string_view());
  }
  return bytes;
}

TokenId Control(const BpeTokenizer& tokenizer, std::string_view name) {
  return tokenizer.Encode(name, /*parse_control_tokens=*/true).value().front();
}

}  // namespace

RealVocabulary::RealVocabulary(const std::filesystem::path& reference_data)
    : vocabulary(ReadVocabulary(reference_data / "data/tokenizer/k3").value()),
      tokenizer(BpeTokenizer::Create(vocabulary).value()),
      bytes(TextBytes(vocabulary)),
      trie(bytes),
      tags{Control(tokenizer, "<|open|>"), Control(tokenizer, "<|close|>"),
           Control(tokenizer, "<|sep|>")} {}

}  // namespace kimi::test
