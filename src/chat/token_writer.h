#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "chat/dialect.h"

namespace kimi {

// Collects tokens. Markers go in by id and text goes in as text, so no text can become a marker.
// Each piece of text is encoded by itself; the formats depend on where the pieces meet.
class TokenWriter {
 public:
  using Attribute = std::pair<std::string_view, std::string_view>;

  // Past `most_tokens` it fails with kContextFull, and spends no more time on text.
  explicit TokenWriter(const Dialect& dialect, std::size_t most_tokens = SIZE_MAX)
      : dialect_(&dialect), most_tokens_(most_tokens) {}

  TokenWriter& Marker(TokenId marker);
  TokenWriter& Text(std::string_view text);

  // K3's <tag key="value"> and </tag>.
  TokenWriter& Open(std::string_view tag, const std::vector<Attribute>& attributes = {});
  TokenWriter& Close(std::string_view tag);

  std::size_t size() const { return tokens_.size(); }

  // The tokens, or the first failure.
  Result<std::vector<TokenId>> Take();

 private:
  const Dialect* dialect_;
  std::size_t most_tokens_;
  std::vector<TokenId> tokens_;
  Status status_;
};

}  // namespace kimi
