#include "chat/token_writer.h"

#include <string>

#include "base/errors.h"
#include "base/strings.h"

namespace kimi {

TokenWriter& TokenWriter::Marker(TokenId marker) {
  if (size() <= most_tokens_) tokens_.push_back(marker);
  return *this;
}

TokenWriter& TokenWriter::Text(std::string_view text) {
  if (text.empty() || !status_.ok() || size() > most_tokens_) return *this;
  const auto tokens =
      dialect_->tokenizer->Encode(text, /*parse_control_tokens=*/false, most_tokens_ - size());
  status_ = tokens.status();
  if (tokens.ok()) tokens_.insert(tokens_.end(), tokens->begin(), tokens->end());
  return *this;
}

TokenWriter& TokenWriter::Open(std::string_view tag, const std::vector<Attribute>& attributes) {
  Marker(dialect_->markers.open).Text(tag);
  for (const auto& [key, value] : attributes) {
    Text(" " + std::string(key)).Text("=\"");
    Text(ReplaceAll(value, {{"&", "&amp;"}, {"\"", "&quot;"}})).Text("\"");
  }
  return Marker(dialect_->markers.sep);
}

TokenWriter& TokenWriter::Close(std::string_view tag) {
  return Marker(dialect_->markers.close).Text(tag).Marker(dialect_->markers.sep);
}

Result<std::vector<TokenId>> TokenWriter::Take() {
  KIMI_RETURN_IF_ERROR(status_);
  if (size() > most_tokens_) {
    return ContextFull(
        "the prompt has more than {} tokens, far more than the context can hold; use fewer",
        most_tokens_);
  }
  return std::move(tokens_);
}

}  // namespace kimi
