#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

#include "base/file.h"
#include "kimi/result.h"

namespace kimi {

// A whole file, mapped read-only. The bytes keep their address when the object moves.
class MappedFile {
 public:
  // Follows links. Fails, naming the path, for anything but a readable regular file, and for a Git
  // LFS pointer that stands in for the real file.
  static Result<MappedFile> Open(const std::filesystem::path& path);

  MappedFile(MappedFile&& other) noexcept;
  MappedFile& operator=(MappedFile&& other) noexcept;
  ~MappedFile();

  const std::filesystem::path& path() const { return path_; }
  FileIdentity identity() const { return identity_; }
  std::span<const std::uint8_t> bytes() const { return bytes_; }
  std::string_view text() const {
    return {reinterpret_cast<const char*>(bytes_.data()), bytes_.size()};
  }

 private:
  MappedFile(std::filesystem::path path, FileIdentity identity)
      : path_(std::move(path)), identity_(identity) {}

  std::filesystem::path path_;
  FileIdentity identity_;
  std::span<const std::uint8_t> bytes_;
};

// Reads part of a mapped file into memory now, so that its first use does not wait for the disk.
Status Prefault(std::span<const std::uint8_t> bytes);

// Starts to read exactly that part, in small pages. Prefault() alone also reads its neighbours.
void ReadExactly(std::span<const std::uint8_t> bytes);

// Takes part of a mapped file out of the process's resident memory. It can still be read.
void DropPages(std::span<const std::uint8_t> bytes);

}  // namespace kimi
