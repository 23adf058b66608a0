#include "media_flags.h"

#include <fcntl.h>

#include "interrupt.h"
#include "io.h"
#include "video_file.h"

namespace kimi::cli {

Media OpenMedia(MediaKind kind, const std::filesystem::path& path) {
  if (kind == MediaKind::kImage) return Media::FromFile(path).value();

  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (file.get() < 0) ThrowSystemError("open " + path.string());
  if (!std::filesystem::is_regular_file(path)) {
    throw std::runtime_error(path.string() + ": a video must be a file, as it is read repeatedly");
  }
  const auto poll = [] {
    if (Interrupted()) throw Error({ErrorCode::kCancelled, "interrupted"});
  };
  return OpenVideo({.file = std::move(file), .name = path, .poll = poll});
}

Flag MediaFlags::Image(const char* use) {
  return Adding(MediaKind::kImage, "--image", std::string("A PNG, JPEG or WebP picture ") + use);
}

Flag MediaFlags::Video(const char* use) {
  return Adding(MediaKind::kVideo, "--video", std::string("A video, which needs FFmpeg, ") + use);
}

Flag MediaFlags::Adding(MediaKind kind, const char* name, std::string help) {
  return {.names = name,
          .value_name = "FILE",
          .help = std::move(help),
          .set =
              [this, kind](const std::string& path) {
                files_.push_back({kind, path});
              },
          .repeats = true};
}

std::vector<Media> MediaFlags::Open() const {
  std::vector<Media> media;
  media.reserve(files_.size());
  for (const File& file : files_) media.push_back(OpenMedia(file.kind, file.path));
  return media;
}

}  // namespace kimi::cli
