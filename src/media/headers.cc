// Walks the chunks and segments of picture files.
#include <algorithm>
#include <optional>

#include "base/errors.h"
#include "media/codec.h"

namespace kimi {
namespace {

using std::string_view_literals::operator""sv;

constexpr FileBytes kExifPrefix = "Exif\0\0"sv;

// As much of the range as there is.
FileBytes Slice(FileBytes bytes, Index offset, Index count = -1) {
  return offset < std::ssize(bytes) ? bytes.substr(offset, count) : FileBytes();
}

// These read only the bytes that there are.
Index BigEndian(FileBytes bytes, Index offset, Index count) {
  Index value = 0;
  for (const unsigned char byte : Slice(bytes, offset, count)) value = value << 8 | byte;
  return value;
}

Index LittleEndian(FileBytes bytes, Index offset, Index count) {
  Index value = 0;
  for (int shift = 0; const unsigned char byte : Slice(bytes, offset, count)) {
    value |= Index{byte} << shift;
    shift += 8;
  }
  return value;
}

std::optional<FileBytes> FindPngChunk(FileBytes file, std::string_view type) {
  for (FileBytes rest = Slice(file, 8); !rest.empty() && Slice(rest, 4, 4) != "IEND";) {
    const Index length = BigEndian(rest, 0, 4);
    if (Slice(rest, 4, 4) == type) return Slice(rest, 8, length);
    rest = Slice(rest, 12 + length);
  }
  return std::nullopt;
}

std::optional<FileBytes> FindWebpChunk(FileBytes file, std::string_view type) {
  for (FileBytes rest = Slice(file, 12); !rest.empty();) {
    const Index length = LittleEndian(rest, 4, 4);
    if (rest.starts_with(type)) return Slice(rest, 8, length);
    rest = Slice(rest, 8 + RoundUp(length, 2));
  }
  return std::nullopt;
}

// Of the byte that follows 0xFF in a JPEG file.
bool HasSegment(Index marker) {
  return marker > 1 && marker != 0xFF && (marker < 0xD0 || marker > 0xD9);
}

bool StartsFrame(Index marker) {
  return marker >> 4 == 0xC && marker != 0xC4 && marker != 0xC8 && marker != 0xCC;
}

}  // namespace

Result<ImageHeader> ReadPngHeader(FileBytes file) {
  const FileBytes header = FindPngChunk(file, "IHDR").value_or("");
  if (header.size() != 13) return DamagedFile("PNG", "it has no header");
  return ImageHeader{{BigEndian(header, 0, 4), BigEndian(header, 4, 4)},
                     FindPngChunk(file, "eXIf").value_or("")};
}

Result<ImageHeader> ReadJpegHeader(FileBytes file) {
  constexpr Index kEndOfImage = 0xD9;
  constexpr Index kStartOfScan = 0xDA;
  constexpr Index kExifSegment = 0xE1;
  // Encoders write about 10. Each costs a pass over the picture, and may take only a few bytes.
  constexpr Index kMostScans = 100;

  std::optional<ImageSize> size;
  FileBytes exif;
  Index scans = 0;
  // Between segments lie a scan's data or stray bytes, in which nothing looks like a marker.
  for (std::size_t at = 2; (at = file.find('\xFF', at)) != FileBytes::npos;) {
    const FileBytes segment = file.substr(++at);
    const Index marker = BigEndian(segment, 0, 1);
    if (marker == kEndOfImage) break;
    if (!HasSegment(marker)) continue;
    const Index length = std::max<Index>(BigEndian(segment, 1, 2), 2);
    const FileBytes body = Slice(segment, 3, length - 2);
    at += 1 + length;
    if (marker == kStartOfScan && ++scans > kMostScans) {
      return Unsupported("the JPEG file has more than {} scans; save it again", kMostScans);
    }
    if (scans > 0) continue;
    if (StartsFrame(marker)) size = {BigEndian(body, 3, 2), BigEndian(body, 1, 2)};
    if (marker == kExifSegment && exif.empty() && body.starts_with(kExifPrefix)) exif = body;
  }
  if (scans == 0) return DamagedFile("JPEG", kEndsEarly);
  if (!size) return DamagedFile("JPEG", "it has no frame header");
  return ImageHeader{*size, exif};
}

Result<ImageHeader> ReadWebpHeader(FileBytes file) {
  if (std::ssize(file) < 8 + LittleEndian(file, 4, 4)) return DamagedFile("WebP", kEndsEarly);
  const FileBytes type = Slice(file, 12, 4);
  const FileBytes body = Slice(file, 20, LittleEndian(file, 16, 4));
  constexpr Index kSideMask = (1 << 14) - 1;
  if (type == "VP8X" && body.size() >= 10) {
    return ImageHeader{{LittleEndian(body, 4, 3) + 1, LittleEndian(body, 7, 3) + 1},
                       FindWebpChunk(file, "EXIF").value_or("")};
  }
  if (type == "VP8L" && body.size() >= 5) {
    const Index sides = LittleEndian(body, 1, 4);
    return ImageHeader{{(sides & kSideMask) + 1, (sides >> 14 & kSideMask) + 1}};
  }
  if (type == "VP8 " && body.size() >= 10) {
    return ImageHeader{
        {LittleEndian(body, 6, 2) & kSideMask, LittleEndian(body, 8, 2) & kSideMask}};
  }
  return DamagedFile("WebP", "it has no header");
}

WebpFrame FirstWebpFrame(FileBytes file) {
  const std::optional<FileBytes> frame = FindWebpChunk(file, "ANMF");
  if (!frame) return {file};
  return {Slice(*frame, 16), 2 * LittleEndian(*frame, 0, 3), 2 * LittleEndian(*frame, 3, 3)};
}

Orientation ReadOrientation(FileBytes exif) {
  constexpr Index kOrientationTag = 274;
  constexpr Index kShort = 3;
  constexpr Index kLong = 4;
  constexpr Index kEntryBytes = 12;
  if (exif.starts_with(kExifPrefix)) exif.remove_prefix(kExifPrefix.size());
  if (!exif.starts_with("II*\0"sv) && !exif.starts_with("MM\0*"sv)) return {};
  const auto number = exif[0] == 'I' ? LittleEndian : BigEndian;

  const FileBytes directory = Slice(exif, number(exif, 4, 4));
  FileBytes entries = Slice(directory, 2, number(directory, 0, 2) * kEntryBytes);
  for (; std::ssize(entries) >= kEntryBytes; entries.remove_prefix(kEntryBytes)) {
    const Index type = number(entries, 2, 2);
    if (number(entries, 0, 2) != kOrientationTag || (type != kShort && type != kLong)) continue;
    const Index value = number(entries, 8, type == kShort ? 2 : 4);
    if (value >= 1 && value <= 8) return {static_cast<int>(value)};
  }
  return {};
}

Status DamagedFile(std::string_view format, std::string_view reason) {
  return DataLoss("the {} file is damaged: {}", format, reason);
}

}  // namespace kimi
