// Writes picture files with the codecs' own encoders.
#pragma once

#include <string>
#include <vector>

#include "media/image.h"

namespace kimi::test {

// EXIF data that has only this orientation.
std::string Exif(int orientation);

struct PngFile {
  ImageSize size;
  int type = 2;  // As the header has it.
  int depth = 8;
  std::vector<std::uint8_t> samples;  // A byte for each, or two at 16 bits.
  std::vector<std::uint8_t> palette;
  std::vector<std::uint8_t> transparency;  // The body of tRNS.
  bool interlaced = false;
  std::string exif;  // Comes after the pixels.
};
std::string Encode(const PngFile& file);

enum class JpegColours : std::uint8_t { kGrey, kRgb, kCmyk, kYcck };

struct JpegFile {
  ImageSize size;
  JpegColours colours = JpegColours::kRgb;
  std::vector<std::uint8_t> samples;
  bool progressive = false;
  std::string exif;
};
std::string Encode(const JpegFile& file);

std::string EncodeWebp(const Image& image, bool lossless);

// A WebP chunk, and a file of the extended form that has these after its header.
std::string WebpChunk(const std::string& type, const std::string& body);
std::string ExtendedWebp(ImageSize size, char flags, const std::string& chunks);

}  // namespace kimi::test
