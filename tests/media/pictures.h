// Small pictures and videos for tests.
#pragma once

#include <random>
#include <string_view>

#include "media/media_access.h"
#include "media/preparation.h"
#include "support/status.h"

namespace kimi::test {

using Bytes = std::vector<std::uint8_t>;

inline Image Noise(ImageSize size, Index channels = 3) {
  Image image(size, channels);
  std::minstd_rand random(size.width);
  for (std::uint8_t& value : image.data) value = random() >> 8;
  return image;
}

inline Media Picture(const Bytes& pixels, std::size_t width, std::size_t channels = 3) {
  return Media::FromPixels({pixels, width, pixels.size() / width / channels, channels}).value();
}

inline Media Picture(const Image& image) {
  return Picture(image.data, image.width, image.channels);
}

// A video whose frames cannot be read.
inline Media Unread(std::size_t width, std::size_t height, std::size_t frames, double fps) {
  const auto read = [](std::size_t) -> Result<Media> { return Status(ErrorCode::kIo, "read"); };
  return Media::FromVideo({width, height, frames, fps, read}).value();
}

inline Result<Media> FromBytes(std::string_view file) {
  return Media::FromBytes(std::as_bytes(std::span(file)));
}

// A PNG of this size that ends with its header.
inline std::string PngHeader(std::uint32_t width, std::uint32_t height) {
  std::string file("\x89PNG\r\n\x1A\n\0\0\0\rIHDR", 16);
  for (const std::uint32_t side : {width, height}) {
    for (int shift = 24; shift >= 0; shift -= 8) file += static_cast<char>(side >> shift);
  }
  return file.append("\x08\x02\0\0\0", 5);
}

inline Result<PreparedGrid> FirstGrid(const Media& media, const MediaSettings& settings = {}) {
  return PrepareGrid(media, PlanGrids(media, settings)[0], settings);
}

}  // namespace kimi::test
