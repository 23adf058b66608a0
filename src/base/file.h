// Files that are read and written through system calls, so that whatever goes wrong is an error.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <utility>

#include "base/bytes.h"
#include "kimi/result.h"

namespace kimi {

// `errno` as "PATH: cannot ACTION: REASON".
Status SystemError(const std::filesystem::path& path, std::string_view action);

// Owns a file descriptor, which is negative if there is none.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int number() const { return number_; }

 private:
  int number_;
};

// Tells a file from every other that exists at the same time.
struct FileIdentity {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;

  bool operator==(const FileIdentity&) const = default;
};

class InputFile final : public ByteSource {
 public:
  // Follows links. Fails, naming the path, for anything but a readable regular file.
  static Result<InputFile> Open(const std::filesystem::path& path);

  std::string name() const override { return path_.string(); }
  Index size() const override { return size_; }
  Status Read(Index offset, std::span<std::byte> out) const override;

  int descriptor() const { return file_.number(); }
  FileIdentity identity() const { return identity_; }

 private:
  InputFile(std::filesystem::path path, Descriptor file, Index size, FileIdentity identity)
      : path_(std::move(path)), file_(std::move(file)), size_(size), identity_(identity) {}

  std::filesystem::path path_;
  Descriptor file_;
  Index size_;
  FileIdentity identity_;
};

// Replaces a file all at once. Until Commit(), the path keeps what it had, whatever happens to the
// process or the disk. A link is followed. A file that is replaced keeps its permissions.
class AtomicFile final : public ByteSink {
 public:
  AtomicFile() = default;
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile() override;

  enum class Readers : std::uint8_t { kOwner, kAsUsual };  // Of a new file.

  Status Open(const std::filesystem::path& path, Readers readers = Readers::kOwner);
  Status Begin(Index bytes) override;
  Status Write(std::span<const std::byte> bytes) override;
  Status Commit();

 private:
  std::filesystem::path path_;
  Descriptor folder_;
  Descriptor file_;
  std::string name_;        // In that folder.
  std::string draft_name_;  // The file's until it is committed,
  bool named_ = false;      // if it has a name at all.
};

}  // namespace kimi
