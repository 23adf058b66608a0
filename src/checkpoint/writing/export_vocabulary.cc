// A Vocabulary as keys. tiktoken joins any two pieces whose bytes make a token; llama.cpp joins
// only the pairs in its list of merges, so that list is derived from the ranks.
#include <algorithm>
#include <limits>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "base/errors.h"
#include "base/json.h"
#include "checkpoint/gguf_keys.h"
#include "checkpoint/vocabulary_formats.h"
#include "checkpoint/writing/export_parts.h"

namespace kimi {
namespace {

using Kind = Vocabulary::Kind;

class MergeFinder {
 public:
  explicit MergeFinder(const Vocabulary& vocabulary) {
    ranks_.reserve(vocabulary.tokens.size());
    for (Index id = 0; id < std::ssize(vocabulary.tokens); ++id) {
      const Vocabulary::Token& token = vocabulary.tokens[id];
      if (token.kind == Kind::kOrdinary) ranks_.emplace(token.bytes, id);
    }
  }

  // Where the last merge joins a token of two bytes or more, if its bytes merge into it. Wherever a
  // text yields the token, its bytes have merged in this same order, so one pair is enough.
  std::optional<std::size_t> LastSeam(std::string_view token) {
    if (token.size() > kLongestToken) return std::nullopt;
    pieces_.clear();
    for (std::size_t i = 0; i <= token.size(); ++i) pieces_.push_back({.start = i});
    const auto rank_pair = [&](std::size_t i) {
      pieces_[i].pair_rank = kNoRank;
      if (i + 2 >= pieces_.size()) return;
      const std::size_t start = pieces_[i].start;
      const auto found = ranks_.find(token.substr(start, pieces_[i + 2].start - start));
      if (found != ranks_.end()) pieces_[i].pair_rank = found->second;
    };
    for (std::size_t i = 0; i < token.size(); ++i) rank_pair(i);
    while (pieces_.size() > 3) {
      const auto best = std::ranges::min_element(pieces_, {}, &Piece::pair_rank);
      if (best->pair_rank == kNoRank) return std::nullopt;
      const std::size_t i = best - pieces_.begin();
      pieces_.erase(best + 1);
      rank_pair(i);
      if (i > 0) rank_pair(i - 1);
    }
    return pieces_[1].start;
  }

 private:
  static constexpr Index kNoRank = std::numeric_limits<Index>::max();
  static constexpr std::size_t kLongestToken = 4096;  // The search is quadratic.

  struct Piece {
    std::size_t start;
    Index pair_rank = kNoRank;  // Of this piece and the next together.
  };

  std::unordered_map<std::string_view, Index> ranks_;
  std::vector<Piece> pieces_;  // The last is empty.
};

void ExportMerges(const Vocabulary& vocabulary, GgufExport& out) {
  MergeFinder finder(vocabulary);
  std::vector<std::string> merges;
  Index unreached = 0;
  for (const Vocabulary::Token& token : vocabulary.tokens) {
    const std::string_view bytes = token.bytes;
    if (token.kind != Kind::kOrdinary || bytes.size() < 2) continue;
    if (const std::optional<std::size_t> seam = finder.LastSeam(bytes)) {
      merges.push_back(GgufSpelling(bytes.substr(0, *seam)) + ' ' +
                       GgufSpelling(bytes.substr(*seam)));
    } else {
      ++unreached;
    }
  }
  // llama.cpp needs none for kimi-k2, and the Python reader of GGUF fails on an empty list.
  if (!merges.empty()) out.keys.AddTexts("tokenizer.ggml.merges", merges);
  if (unreached > 0) {
    out.notes.push_back(fmt::format(
        "No merges lead to {} of the tokens, so llama.cpp will encode their text otherwise.",
        unreached));
  }
}

// llama.cpp sizes the model by this list.
void ExportTokens(const Vocabulary& vocabulary, Index vocab_size, GgufKeys& keys) {
  std::vector<std::string> spellings;
  std::vector<std::int32_t> types(vocab_size, kGgufUnusedToken);
  for (const Vocabulary::Token& token : vocabulary.tokens) {
    std::int32_t& type = types[spellings.size()];
    if (token.kind == Kind::kOrdinary) type = kGgufNormalToken;
    if (token.kind == Kind::kControl) type = kGgufControlToken;
    spellings.push_back(type == kGgufNormalToken ? GgufSpelling(token.bytes) : token.bytes);
  }
  for (const std::size_t id : vocabulary.user_defined) types[id] = kGgufUserDefinedToken;
  while (std::ssize(spellings) < vocab_size) {
    spellings.push_back(fmt::format("[PAD{}]", spellings.size()));
  }
  keys.AddTexts("tokenizer.ggml.tokens", spellings);
  keys.AddI32s("tokenizer.ggml.token_type", types);
}

std::optional<TokenId> FindControl(const Vocabulary* vocabulary, std::string_view name) {
  if (vocabulary == nullptr) return std::nullopt;
  const auto found = std::ranges::find_if(vocabulary->tokens, [&](const Vocabulary::Token& token) {
    return token.kind == Kind::kControl && token.bytes == name;
  });
  if (found == vocabulary->tokens.end()) return std::nullopt;
  return static_cast<TokenId>(found - vocabulary->tokens.begin());
}

// The keys hold three. Both programs also stop at <|im_end|>, [EOS] and [EOT] by name, but only
// libkimi at K3's <|end_of_msg|>.
void ExportStops(const Vocabulary* vocabulary, const ModelSpec& spec, GgufExport& out) {
  const auto find = [&](std::string_view name) { return FindControl(vocabulary, name); };
  const std::optional<TokenId> end_of_message = find("<|end_of_msg|>");
  const std::optional<TokenId> end_of_turn = end_of_message ? end_of_message : find("<|im_end|>");
  const std::optional<TokenId> eos = find("[EOS]");
  const std::optional<TokenId> eot = find("[EOT]");

  std::vector<TokenId> stops = spec.eos_tokens;
  if (end_of_message && std::ranges::count(stops, *end_of_message) == 0) {
    stops.push_back(*end_of_message);
  }
  // With no key, llama.cpp would stop at token 11.
  if (const auto named = end_of_turn ? end_of_turn : eos; stops.empty() && named) {
    stops.push_back(*named);
  }
  const auto needs_no_key = [&](TokenId token) { return token == eos || token == eot; };
  std::ranges::sort(stops, {}, [&](TokenId token) {
    return std::tuple(token != end_of_turn, needs_no_key(token), token);
  });
  for (std::size_t i = 0; i < stops.size(); ++i) {
    if (i < kGgufStopKeys.size()) {
      out.keys.AddU32(kGgufStopKeys[i], stops[i]);
    } else if (!needs_no_key(stops[i])) {
      out.notes.push_back(fmt::format(
          "Token {} will not end generation, since a GGUF has keys for only three.", stops[i]));
    }
  }
}

void ExportChatTemplate(const Vocabulary& vocabulary, GgufExport& out) {
  if (vocabulary.chat_template.empty()) {
    out.notes.emplace_back(
        FindControl(&vocabulary, "<|open|>")
            ? "The file has no chat template. libkimi needs none for this model; llama.cpp needs "
              "--chat-template-file with the models/templates/Kimi-K3.jinja of its sources."
            : "The file has no chat template, since the tokenizer has none.");
    return;
  }
  out.keys.AddText("tokenizer.chat_template", vocabulary.chat_template);
  if (IsJson(vocabulary.chat_template)) {
    out.notes.emplace_back(
        "The chat template is a list of templates; give llama.cpp one with --chat-template-file.");
  }
}

}  // namespace

Status ExportVocabulary(const Vocabulary* vocabulary, const ModelSpec& spec, GgufExport& out) {
  GgufKeys& keys = out.keys;
  if (vocabulary == nullptr) {
    keys.AddText("tokenizer.ggml.model", "none");
    ExportStops(vocabulary, spec, out);
    out.notes.emplace_back(
        "The file has no tokenizer, so llama.cpp can give it only token ids, and libkimi needs one "
        "beside it for text.");
    return {};
  }
  if (std::ssize(vocabulary->tokens) > spec.vocab_size) {
    return InvalidArgument(
        "{}: the tokenizer has {} tokens but the model only {}; use the model's own tokenizer",
        vocabulary->source.string(), vocabulary->tokens.size(), spec.vocab_size);
  }
  keys.AddText("tokenizer.ggml.model", "gpt2");
  keys.AddText("tokenizer.ggml.pre", "kimi-k2");
  ExportTokens(*vocabulary, spec.vocab_size, keys);
  ExportMerges(*vocabulary, out);
  if (const std::optional<TokenId> bos = FindControl(vocabulary, "[BOS]")) {
    keys.AddU32("tokenizer.ggml.bos_token_id", *bos);
  }
  if (const std::optional<TokenId> padding = FindControl(vocabulary, "[PAD]")) {
    keys.AddU32("tokenizer.ggml.padding_token_id", *padding);
  }
  ExportStops(vocabulary, spec, out);
  keys.AddFlag("tokenizer.ggml.add_bos_token", false);
  keys.AddFlag("tokenizer.ggml.add_eos_token", false);
  ExportChatTemplate(*vocabulary, out);
  return {};
}

}  // namespace kimi
