// Video files, read by FFmpeg's programs as the library asks for their frames.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include "descriptor.h"
#include "kimi/media.h"

namespace kimi::cli {

struct VideoFile {
  Descriptor file;   // A regular one. FFmpeg is kept from opening any other, or any URL.
  std::string name;  // For errors.
  std::size_t max_frames = SIZE_MAX;
  std::size_t max_pixels = kMaxImagePixels;  // In a frame.

  // Called often whenever FFmpeg is waited for, now or later. It may throw an Error to stop that.
  std::function<void()> poll;

  // If set, it may throw to refuse the video before any of it is decoded. It is shown one of the
  // size and the length that the container states, whose frames fail to be read.
  std::function<void(const Media& outline)> screen;
};

// Decodes the whole video to count its frames, and keeps none. They are decoded again when they are
// asked for. Throws Error: kDataLoss for what is no video, and kUnsupported if FFmpeg is absent.
Media OpenVideo(VideoFile video);

}  // namespace kimi::cli
