// The formats of picture files. Headers are read here; pixels come from the system's libraries.
#pragma once

#include <string_view>

#include "media/image.h"

namespace kimi {

using FileBytes = std::string_view;

struct ImageHeader {
  ImageSize size;  // As stored.
  FileBytes exif;  // May be empty.
};

// Each takes a file that begins with its format's signature.
Result<ImageHeader> ReadPngHeader(FileBytes file);
Result<ImageHeader> ReadJpegHeader(FileBytes file);
Result<ImageHeader> ReadWebpHeader(FileBytes file);

// EXIF data that is damaged says nothing.
Orientation ReadOrientation(FileBytes exif);

// Of a WebP animation, the chunks of the first frame and their place on the canvas. Of a still
// picture, the whole file.
struct WebpFrame {
  FileBytes data;
  Index left = 0;
  Index top = 0;
};
WebpFrame FirstWebpFrame(FileBytes file);

// These give the first frame as it is stored, with no colour profile or gamma applied. `size` is
// the header's: a file that says otherwise later is damaged.
Result<Image> DecodePng(FileBytes file, ImageSize size);
Result<Image> DecodeJpeg(FileBytes file, ImageSize size);
Result<Image> DecodeWebp(FileBytes file, ImageSize size);

Status DamagedFile(std::string_view format, std::string_view reason);
inline constexpr const char* kEndsEarly = "it ends too early";
inline constexpr const char* kTwoSizes = "it gives two different sizes";

}  // namespace kimi
