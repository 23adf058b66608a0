#pragma once

#include <string>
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

  // A message's content, after `heading`. K3 takes each part as a piece of its own. In the K2 line,
  // all the text between two markers is one.
  TokenWriter& Parts(const Content& content, const MediaSettings& settings,
                     std::string heading = {});

  // K3's <tag key="value"> and </tag>.
  TokenWriter& Open(std::string_view tag, const std::vector<Attribute>& attributes = {});
  TokenWriter& Close(std::string_view tag);

  std::size_t size() const { return tokens_.size(); }
  const std::vector<Media>& media() const { return media_; }

  // The tokens, or the first failure.
  Result<std::vector<TokenId>> Take();

 private:
  // `before` is text that is not yet written.
  void Show(const Media& media, const MediaSettings& settings, std::string before);
  void Grid(std::string_view label);

  const Dialect* dialect_;
  std::size_t most_tokens_;
  std::vector<TokenId> tokens_;
  std::vector<Media> media_;
  Status status_;
};

}  // namespace kimi
