#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "media/codec.h"

namespace kimi {

// A PNG, JPEG or WebP file in memory, of which only the header has been checked.
class ImageFile {
 public:
  static Result<ImageFile> Copy(std::span<const std::byte> bytes);
  static Result<ImageFile> Open(const std::filesystem::path& path);  // Errors name the path.

  FileBytes bytes() const { return bytes_; }
  std::string_view media_type() const;
  ImageSize size() const { return orientation_.Turn(stored_size_); }

  // Upright, and so of size().
  Result<Image> Decode() const;

 private:
  struct Format;

  explicit ImageFile(std::string name) : name_(std::move(name)) {}
  Status Recognise(FileBytes start);
  Status ReadHeader();
  Status Named(const Status& failure) const;

  std::string name_;
  std::string bytes_;
  const Format* format_ = nullptr;
  ImageSize stored_size_;
  Orientation orientation_;
};

}  // namespace kimi
