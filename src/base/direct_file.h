#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "base/file.h"
#include "base/mapped_file.h"

namespace kimi {

// Reads of a DirectFile start and end on multiples of this, in the file and in memory.
inline constexpr Index kDiskBlock = 4096;

// A file that is read without filling the system's cache: directly where its file system allows
// that, and otherwise by dropping what was read. Safe to use from any thread.
class DirectFile {
 public:
  // Opens the file behind a mapping once more. Fails if another has taken its name.
  static Result<DirectFile> Open(const MappedFile& mapped);

  bool direct() const { return direct_; }

  // Fills `out`, of which only the first `needed` bytes have to be within the file. Allocates
  // nothing, so it returns 0 or a number for Explain().
  int Read(Index offset, std::span<std::byte> out, Index needed) const noexcept;
  Status Explain(int failure) const;

 private:
  DirectFile(std::filesystem::path path, InputFile file)
      : path_(std::move(path)), file_(std::move(file)) {}

  std::filesystem::path path_;
  InputFile file_;
  bool direct_ = false;
};

}  // namespace kimi
