#include "corpus_flags.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>

#include "io.h"
#include "kimi/tokenizer.h"
#include "model_flags.h"

namespace kimi::cli {
namespace {

// The first space from `start` on that follows an ASCII letter, or else the end. No token spans
// such a place, so the text before it gives the ids that it gives within the whole.
std::size_t FindSeam(std::string_view text, std::size_t start) {
  for (std::size_t at = text.find(' ', start); at != std::string_view::npos;
       at = text.find(' ', at + 1)) {
    if (text[at - 1] >= 'a' && text[at - 1] <= 'z') return at;
  }
  return text.size();
}

// All the ids of the file, or at least the first `wanted`.
std::vector<TokenId> EncodeFile(const std::filesystem::path& path, const Tokenizer& tokenizer,
                                const EncodeOptions& options, std::size_t wanted) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const std::string bytes = ReadFile(path);
  std::string_view text = bytes;
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  if (text.ends_with('\n')) text.remove_suffix(1);
  if (text.find("\r\n") != std::string_view::npos) {
    Remark(fmt::format("note: {} has CRLF line ends, which give other tokens than LF\n",
                       path.string()));
  }

  for (std::size_t size = std::min(wanted, text.size());;) {
    size = FindSeam(text, std::max<std::size_t>(4 * size, 1));
    Result<std::vector<TokenId>> ids = tokenizer.Encode(text.substr(0, size), options);
    if (!ids.ok()) {
      throw std::runtime_error(fmt::format("{}: {}", path.string(), ids.status().message()));
    }
    if (ids->size() >= wanted || size == text.size()) return std::move(ids).value();
  }
}

}  // namespace

FlagGroup CorpusFlags::Flags() {
  return {"Corpus",
          {
              Value("--text", "FILE", text_, "A text in UTF-8"),
              Value("--tokens", "FILE", tokens_, "Or token ids separated by spaces"),
              Positive("--chunk-tokens", chunk_tokens_,
                       "Cut it into chunks of N tokens, each read by itself (default: 512)"),
              Positive("--chunks", chunks_, "Take only the first N chunks (default: all)"),
              Switch("--parse-control-tokens", parse_control_tokens_,
                     "Read spellings such as <|im_end|> as control tokens"),
          }};
}

void CorpusFlags::SetDefaultChunkTokens(std::size_t tokens) {
  if (chunk_tokens_ == 0) chunk_tokens_ = tokens;
}

void CorpusFlags::Check(bool required) const {
  if (!text_.empty() && !tokens_.empty()) throw UsageError("--text does not go with --tokens");
  if (required && path().empty()) throw UsageError("--text or --tokens is required");
  if (parse_control_tokens_ && text_.empty()) {
    throw UsageError("--parse-control-tokens needs --text");
  }
}

std::vector<TokenId> CorpusFlags::Read(const std::filesystem::path& model,
                                       const ModelOptions& options) const {
  Check();
  const std::size_t chunk = chunk_tokens();
  const Preflight preflight(model, options);
  preflight.CheckLength(chunk);
  const std::size_t wanted = chunks_ > 0 && chunks_ < SIZE_MAX / chunk ? chunks_ * chunk : SIZE_MAX;

  std::vector<TokenId> ids;
  if (text_.empty()) {
    ids = ReadIds(tokens_);
  } else {
    const Tokenizer tokenizer =
        Tokenizer::Open(options.tokenizer.empty() ? model : options.tokenizer).value();
    ids = EncodeFile(text_, tokenizer, {.parse_control_tokens = parse_control_tokens_}, wanted);
  }
  if (ids.size() < chunk) {
    throw std::runtime_error(
        fmt::format("{} has {} tokens, but one chunk takes {}; give more, or lower --chunk-tokens",
                    path().string(), ids.size(), chunk));
  }
  if (chunks_ > ids.size() / chunk) {
    Remark(fmt::format("note: {} fills only {} of the {} chunks\n", path().string(),
                       ids.size() / chunk, chunks_));
  }
  ids.resize(std::min(ids.size(), wanted) / chunk * chunk);
  preflight.CheckIds(ids, path());
  return ids;
}

}  // namespace kimi::cli
