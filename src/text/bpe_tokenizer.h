// The tokenizer that every Kimi model uses.
#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/numeric.h"
#include "checkpoint/vocabulary.h"
#include "kimi/common.h"
#include "kimi/result.h"
#include "text/byte_pairs.h"
#include "text/pretokenizer.h"

namespace kimi {

// Immutable, and safe to use from any thread.
class BpeTokenizer {
 public:
  // Fails unless every single byte is an ordinary token and every control token has a UTF-8 name.
  static Result<BpeTokenizer> Create(Vocabulary vocabulary);

  // With `parse_control_tokens`, the name of a control token becomes that token: the leftmost name
  // first, and the longest of those that start together. Otherwise names are text like any other.
  // Once there are more than `enough` tokens, it may leave out the rest.
  Result<std::vector<TokenId>> Encode(std::string_view text, bool parse_control_tokens,
                                      std::size_t enough = SIZE_MAX) const;

  Index size() const { return std::ssize(tokens_); }

  // Whether `id` is an ordinary token. One past the vocabulary is not.
  bool IsText(TokenId id) const {
    return id < size() && tokens_[id].kind == Vocabulary::Kind::kOrdinary;
  }

  // `id` must be in range. A control token gives its name.
  std::string_view Bytes(TokenId id) const { return tokens_[id].bytes; }
  Index longest_token_bytes() const { return longest_token_bytes_; }

  std::optional<TokenId> FindControl(std::string_view name) const { return controls_.Find(name); }

  // The control tokens that end a turn or a text.
  std::vector<TokenId> StopTokens() const;

 private:
  struct ControlMatch {
    std::size_t offset;
    TokenId id;
  };

  BpeTokenizer(std::vector<Vocabulary::Token> tokens, Pretokenizer pretokenizer);
  std::optional<ControlMatch> FindFirstControl(std::string_view text) const;

  std::vector<Vocabulary::Token> tokens_;  // Owns the bytes that the indexes borrow.
  Pretokenizer pretokenizer_;
  TokenIndex ordinary_;
  TokenIndex controls_;
  std::bitset<256> control_first_bytes_;
  std::vector<std::size_t> control_lengths_;  // Each length once, longest first.
  Index longest_token_bytes_ = 0;
};

}  // namespace kimi
