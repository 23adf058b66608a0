#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kimi/common.h"
#include "kimi/result.h"

namespace kimi {

struct EncodeOptions {
  /// Whether spellings such as "<|im_end|>" become control tokens. Never set it for text that
  /// someone else wrote: they could forge a turn.
  bool parse_control_tokens = false;
};

/// Converts between text and token ids. Immutable and safe to use from any thread; copies share
/// one vocabulary.
class KIMI_API Tokenizer {
 public:
  /// Opens a folder that holds `tiktoken.model` and `tokenizer_config.json`, a file in such a
  /// folder, or a GGUF checkpoint. No weights are needed.
  static Result<Tokenizer> Open(const std::filesystem::path& path);

  /// `text` must be UTF-8. No BOS or EOS is added: no Kimi model expects one.
  Result<std::vector<TokenId>> Encode(std::string_view text,
                                      const EncodeOptions& options = {}) const;

  /// Always gives valid UTF-8: bytes that are not become U+FFFD. Control tokens are spelled out.
  Result<std::string> Decode(std::span<const TokenId> tokens) const;

  /// The raw bytes of one token, which may be part of a character. They live as long as any copy
  /// of this tokenizer.
  Result<std::string_view> TokenBytes(TokenId token) const;

  /// The id of a control token such as "<|im_end|>". Ids differ between models; names do not.
  Result<TokenId> FindControlToken(std::string_view name) const;

  std::size_t vocab_size() const noexcept;

  // Moving copies, so that no Tokenizer is ever empty.
  Tokenizer(const Tokenizer&) = default;
  Tokenizer& operator=(const Tokenizer&) = default;

 private:
  friend struct Internal;
  struct Impl;
  explicit Tokenizer(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  std::shared_ptr<const Impl> impl_;
};

}  // namespace kimi
