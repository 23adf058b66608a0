#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>

#include "base/errors.h"
#include "checkpoint/vocabulary_formats.h"

namespace kimi {
namespace {

// GPT-2's alphabet, from byte to code point. Visible Latin-1 characters stand for themselves, and
// the other 68 bytes, in order, for U+0100 onward.
constexpr auto kCodeOf = [] {
  std::array<int, 256> codes{};
  int next = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool visible = (byte >= 0x21 && byte <= 0x7E) || (byte >= 0xA1 && byte != 0xAD);
    codes[byte] = visible ? byte : next++;
  }
  return codes;
}();

// From code point to byte, or to -1.
constexpr auto kByteOf = [] {
  std::array<int, 256 + 68> bytes{};
  bytes.fill(-1);
  for (int byte = 0; byte < 256; ++byte) bytes[kCodeOf[byte]] = byte;
  return bytes;
}();

std::optional<std::string> SpellingToBytes(std::string_view spelling) {
  std::string bytes;
  for (std::size_t i = 0; i < spelling.size(); ++i) {
    std::size_t code = static_cast<std::uint8_t>(spelling[i]);
    if (code >= 0x80) {  // The alphabet needs at most two bytes of UTF-8.
      const auto tail = static_cast<std::uint8_t>(++i < spelling.size() ? spelling[i] : '\0');
      if (code < 0xC2 || code > 0xDF || tail >> 6 != 2) return std::nullopt;
      code = (code & 0x1F) << 6 | (tail & 0x3F);
    }
    if (code >= kByteOf.size() || kByteOf[code] < 0) return std::nullopt;
    bytes += static_cast<char>(kByteOf[code]);
  }
  return bytes;
}

std::optional<Vocabulary::Token> MakeToken(const Value& spelling, Index type) {
  const auto* text = spelling.As<std::string>();
  if (text == nullptr || text->empty()) return std::nullopt;
  switch (type) {
    case kGgufNormalToken:
      if (auto bytes = SpellingToBytes(*text)) return Vocabulary::Token{std::move(*bytes)};
      return std::nullopt;
    case kGgufControlToken:
    case kGgufUserDefinedToken:
      return Vocabulary::Token{*text, Vocabulary::Kind::kControl};
    case kGgufUnusedToken:
      return Vocabulary::Token{*text, Vocabulary::Kind::kUnused};
    default:
      return std::nullopt;
  }
}

// The earliest files name DeepSeek's pre-tokenizer, so a control token also counts as proof.
bool IsKimis(const Settings& keys) {
  const std::span<const Value> tokens = keys.List("tokens");
  return keys.Text("pre", "") == "kimi-k2" ||
         std::any_of(tokens.begin(), tokens.end(), [](const Value& token) {
           const auto* text = token.As<std::string>();
           return text != nullptr && *text == "<|im_middle|>";
         });
}

}  // namespace

std::string GgufSpelling(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes) {
    const int code = kCodeOf[static_cast<std::uint8_t>(byte)];
    if (code >= 0x80) spelling += static_cast<char>(0xC0 | code >> 6);
    spelling += static_cast<char>(code >= 0x80 ? 0x80 | (code & 0x3F) : code);
  }
  return spelling;
}

bool HasVocabulary(const GgufFile& file) {
  return !file.keys().List("tokenizer.ggml.tokens").empty();
}

Result<Vocabulary> ReadGgufVocabulary(const GgufFile& file) {
  const Settings keys = file.keys().WithPrefix("tokenizer.ggml.");
  keys.Allow("model", {"gpt2"});
  if (!IsKimis(keys)) keys.Refuse("pre", "libkimi supports only Kimi's tokenizer, kimi-k2");
  const std::span<const Value> spellings = keys.List("tokens");
  const std::vector<Index> types = keys.Integers("token_type");
  if (types.size() != spellings.size()) {
    keys.Reject("token_type", fmt::format("a list of {} integers", spellings.size()));
  }
  KIMI_RETURN_IF_ERROR(keys.status());

  Vocabulary vocabulary{.source = file.path()};
  const Value* chat_template = file.keys().Find("tokenizer.chat_template");
  if (const auto* text = chat_template != nullptr ? chat_template->As<std::string>() : nullptr) {
    vocabulary.chat_template = *text;
  }
  vocabulary.tokens.reserve(spellings.size());
  for (std::size_t id = 0; id < spellings.size(); ++id) {
    std::optional<Vocabulary::Token> token = MakeToken(spellings[id], types[id]);
    if (!token) {
      return DataLoss("{}: token {} is {}, not a valid token of type {}; supply another tokenizer",
                      keys.source(), id, spellings[id].Describe(), types[id]);
    }
    vocabulary.tokens.push_back(std::move(*token));
    if (types[id] == kGgufUserDefinedToken) vocabulary.user_defined.push_back(id);
  }
  return vocabulary;
}

}  // namespace kimi
