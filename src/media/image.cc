#include "media/image.h"

#include <algorithm>

#include "base/errors.h"
#include "kimi/media.h"

namespace kimi {

Status CheckImageSize(std::uint64_t width, std::uint64_t height) {
  if (width == 0 || height == 0) {
    return InvalidArgument("the picture is {}x{}, and so has no pixels", width, height);
  }
  // Resampling takes far longer for a line than for a square.
  constexpr std::uint64_t kLongestSide = 1 << 17;
  if (width > kMaxImagePixels / height) {
    return InvalidArgument("the picture is {}x{}, which is more than {} pixels; shrink it first",
                           width, height, kMaxImagePixels);
  }
  if (std::max(width, height) > kLongestSide) {
    return InvalidArgument(
        "the picture is {}x{}, but a side can have at most {} pixels; shrink it first", width,
        height, kLongestSide);
  }
  return {};
}

Image TurnUpright(Image image, Orientation orientation) {
  const int value = orientation.value;
  if (value == 1) return image;
  const bool mirrors = value == 2 || value == 3 || value == 6 || value == 7;
  const bool flips = value == 3 || value == 4 || value == 7 || value == 8;

  Image out(orientation.Turn(image.size()), image.channels);
  out.indexed = image.indexed;
  constexpr Index kStrip = 64;  // Columns, so that a transposition reads rows that are in cache.
  for (Index first = 0; first < out.width; first += kStrip) {
    for (Index y = 0; y < out.height; ++y) {
      const Index v = flips ? out.height - 1 - y : y;
      for (Index x = first; x < std::min(first + kStrip, out.width); ++x) {
        const Index u = mirrors ? out.width - 1 - x : x;
        const std::uint8_t* from = orientation.transposes() ? image.at(v, u) : image.at(u, v);
        std::uint8_t* to = out.at(x, y);
        std::memcpy(to, from, 3);
        if (image.has_alpha()) to[3] = from[3];
      }
    }
  }
  return out;
}

Image DropAlpha(const Image& image) {
  Image out(image.size(), 3);
  for (Index i = 0; i < image.width * image.height; ++i) {
    std::memcpy(&out.data[3 * i], &image.data[4 * i], 3);
  }
  return out;
}

Image Flatten(const Image& image, const Backdrop& backdrop) {
  Image out(image.size(), 3);
  for (Index y = 0; y < image.height; ++y) {
    const std::uint8_t* from = image.at(0, y);
    std::uint8_t* to = out.at(0, y);
    bool like_top_left = y / backdrop.square % 2 == 0;
    for (Index x = 0; x < image.width; x += backdrop.square, like_top_left = !like_top_left) {
      const float behind = like_top_left ? backdrop.top_left : backdrop.other;
      for (Index n = std::min(backdrop.square, image.width - x); n > 0; --n, from += 4) {
        const float alpha = static_cast<float>(from[3]) / 255;
        for (int c = 0; c < 3; ++c) {
          *to++ =
              static_cast<std::uint8_t>(alpha * static_cast<float>(from[c]) + (1 - alpha) * behind);
        }
      }
    }
  }
  return out;
}

}  // namespace kimi
