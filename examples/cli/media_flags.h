// The pictures and videos that a command is shown.
#pragma once

#include <filesystem>
#include <vector>

#include "command.h"
#include "kimi/media.h"

namespace kimi::cli {

// Reads a picture's header, or goes through a video. Ctrl-C, if it is caught, stops that and any
// later reading of the video with kCancelled.
Media OpenMedia(MediaKind kind, const std::filesystem::path& path);

class MediaFlags {
 public:
  // --image and --video. `use` ends their help.
  Flag Image(const char* use);
  Flag Video(const char* use);

  std::size_t size() const { return files_.size(); }

  std::vector<Media> Open() const;  // In the order given.

 private:
  struct File {
    MediaKind kind;
    std::filesystem::path path;
  };

  Flag Adding(MediaKind kind, const char* name, std::string help);

  std::vector<File> files_;
};

}  // namespace kimi::cli
