#include "chat/media_url.h"

#include "base/errors.h"
#include "base/strings.h"
#include "media/media_access.h"

namespace kimi {
namespace {

constexpr std::string_view kScheme = "data:";
constexpr std::string_view kBase64 = ";base64,";

Result<Media> ReadDataUrl(std::string_view url) {
  const std::size_t start = url.find(',') + 1;  // 0 if there is none.
  if (!LowerCase(url.substr(0, start)).ends_with(kBase64)) {
    return InvalidArgument("a picture's data: URL must begin like data:image/png;base64,");
  }
  std::optional<std::string> file = DecodeBase64(url.substr(start));
  if (!file) {  // Some encoders break their lines.
    std::string joined(url.substr(start));
    std::erase_if(joined, [](char c) { return c == '\r' || c == '\n'; });
    file = DecodeBase64(joined);
  }
  if (!file) return InvalidArgument("the data: URL is not valid base64");
  return Media::FromBytes(std::as_bytes(std::span(*file)));
}

}  // namespace

Result<Media> OpenMediaUrl(MediaKind kind, std::string_view url, const MediaResolver& resolve) {
  const bool picture = kind == MediaKind::kImage;
  if (!resolve) {
    if (picture && LowerCase(url.substr(0, kScheme.size())) == kScheme) return ReadDataUrl(url);
    return picture ? Unsupported("libkimi fetches nothing; send the picture as a data: URL")
                   : Unsupported("libkimi reads no video files; give it the frames");
  }
  Result<Media> media = CatchAll([&] { return resolve(kind, url); });
  if (!media.ok() || media->kind() == kind) return media;
  return InvalidArgument("the URL gives a {}",
                         picture ? "video, not a picture" : "picture, not a video");
}

std::optional<std::string> ToDataUrl(const Media& media) {
  const auto* file = std::get_if<ImageFile>(&MediaAccess::ImplOf(media)->content);
  if (file == nullptr) return std::nullopt;
  return fmt::format("{}{}{}{}", kScheme, file->media_type(), kBase64, EncodeBase64(file->bytes()));
}

}  // namespace kimi
