// The vocabulary, arranged for masking.
#pragma once

#include <string_view>
#include <vector>

#include "base/numeric.h"
#include "kimi/common.h"

namespace kimi {

// Built once for a tokenizer, and safe to use from any thread.
class TokenTrie {
 public:
  // Borrows the bytes. An empty view marks a token that is not text, which no JSON may use. Every
  // single byte must be a token, or an output may reach a point where none fits.
  explicit TokenTrie(std::vector<std::string_view> bytes_by_id);

  Index size() const { return std::ssize(bytes_); }
  std::string_view bytes(TokenId id) const { return bytes_[id]; }

 private:
  std::vector<std::string_view> bytes_;
};

}  // namespace kimi
