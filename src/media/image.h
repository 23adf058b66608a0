// A picture in memory, and the operations on it that need no filter.
#pragma once

#include <cstdint>
#include <vector>

#include "base/numeric.h"
#include "checkpoint/media_settings.h"
#include "kimi/result.h"

namespace kimi {

struct ImageSize {
  Index width = 0;
  Index height = 0;

  bool operator==(const ImageSize&) const = default;
};

// Whether there is a pixel, and no more than kMaxImagePixels.
Status CheckImageSize(std::uint64_t width, std::uint64_t height);

// RGB, or RGBA that is not premultiplied, in rows without gaps.
struct Image {
  Image(ImageSize size, Index channel_count)  // Black, and transparent.
      : width(size.width),
        height(size.height),
        channels(channel_count),
        data(width * height * channels) {}

  ImageSize size() const { return {width, height}; }
  bool has_alpha() const { return channels == 4; }
  Index row_bytes() const { return width * channels; }
  std::uint8_t* at(Index x, Index y) { return data.data() + (y * width + x) * channels; }
  const std::uint8_t* at(Index x, Index y) const {
    return data.data() + (y * width + x) * channels;
  }

  Index width;
  Index height;
  Index channels;
  std::vector<std::uint8_t> data;
  bool indexed = false;  // Whether its file had a palette, or one bit for a pixel.
};

// The value of EXIF's tag, from 1 to 8.
struct Orientation {
  int value = 1;

  bool transposes() const { return value >= 5; }
  ImageSize Turn(ImageSize size) const {
    return transposes() ? ImageSize{size.height, size.width} : size;
  }
};

Image TurnUpright(Image image, Orientation orientation);

// These take RGBA and give RGB.
Image DropAlpha(const Image& image);
Image Flatten(const Image& image, const Backdrop& backdrop);

}  // namespace kimi
