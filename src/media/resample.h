// Resizing that gives the same bytes as Pillow's Image.resize(), which Moonshot's processors call.
#pragma once

#include "media/image.h"

namespace kimi {

// Antialiased. Colours are weighted by their alpha.
Image ResampleBicubic(const Image& image, ImageSize size);

Image ResampleNearest(const Image& image, ImageSize size);

}  // namespace kimi
