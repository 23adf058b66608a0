// What the commands that run a model over a corpus share: its flags, and reading it.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <vector>

#include "command.h"
#include "kimi/model.h"

namespace kimi::cli {

// A text is read as llama-perplexity and llama-imatrix read it, so that the chunks are theirs: one
// final newline is dropped, no BOS is added, and backslashes and carriage returns stay. Unlike
// them, this drops a byte-order mark and refuses what is not UTF-8.
class CorpusFlags {
 public:
  FlagGroup Flags();

  // The file of --text or --tokens. Empty if neither was given.
  const std::filesystem::path& path() const { return text_.empty() ? tokens_ : text_; }

  std::size_t chunk_tokens() const { return chunk_tokens_ > 0 ? chunk_tokens_ : 512; }
  std::size_t chunks() const { return chunks_; }  // The most; 0 for all.

  // Stands in for --chunk-tokens, unless that was given.
  void SetDefaultChunkTokens(std::size_t tokens);

  // Throws UsageError if the flags contradict each other, or a file is `required` and not given.
  void Check(bool required = true) const;

  // The ids of one or more whole chunks, which the checkpoint at `model` is known to take. Reads no
  // weights. Throws if that cannot be.
  std::vector<TokenId> Read(const std::filesystem::path& model, const ModelOptions& options) const;

 private:
  std::filesystem::path text_;
  std::filesystem::path tokens_;
  std::size_t chunk_tokens_ = 0;
  std::size_t chunks_ = 0;
  bool parse_control_tokens_ = false;
};

}  // namespace kimi::cli
