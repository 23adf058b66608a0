#include "chat/token_writer.h"

#include <string>

#include "base/errors.h"
#include "base/strings.h"
#include "media/preparation.h"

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

TokenWriter& TokenWriter::Parts(const Content& content, const MediaSettings& settings,
                                std::string heading) {
  const bool joins = !dialect_->family.tagged;
  std::string held = std::move(heading);
  for (const ContentPart& part : content.parts) {
    if (!joins) Text(std::exchange(held, {}));
    if (part.media) {
      Show(*part.media, settings, std::exchange(held, joins ? "\n" : ""));
    } else {
      held += part.text;
    }
  }
  return Text(held);
}

void TokenWriter::Show(const Media& media, const MediaSettings& settings, std::string before) {
  if (!status_.ok() || size() > most_tokens_) return;
  media_.push_back(media);
  if (media.kind() == MediaKind::kImage) {
    const bool sized = dialect_->family.tagged;
    Text(before).Grid(sized ? fmt::format("image {}x{}", media.width(), media.height()) : "image");
    return;
  }
  for (const GridPlan& chunk : PlanGrids(media, settings)) {
    Text(std::exchange(before, {}) + chunk.timestamp).Grid("video");
  }
}

void TokenWriter::Grid(std::string_view label) {
  const Markers& markers = dialect_->markers;
  Marker(markers.media).Text(label).Marker(markers.media_content);
  Marker(markers.media_pad).Marker(markers.end_media);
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
  if (size() > most_tokens_) return ContextFull("the prompt has more than {} tokens", most_tokens_);
  return std::move(tokens_);
}

}  // namespace kimi
