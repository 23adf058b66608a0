#pragma once

#include <span>
#include <vector>

#include "base/checksum.h"
#include "base/direct_file.h"
#include "engine/experts/file_image.h"

namespace kimi {

// Reads weights, known by their mapped addresses, without touching the mapping: so a failure is an
// error and not a signal, and nothing stays in memory. Safe to use from any thread.
class WeightFiles {
 public:
  // What went wrong in a read, which takes no memory to say.
  struct Failure {
    const DirectFile* file = nullptr;
    int number = 0;

    Status status() const { return number == 0 ? Status() : file->Explain(number); }
  };

  static Result<WeightFiles> Open(std::span<const MappedFile> files);

  // Whether all are read directly, and not through the system's cache.
  bool direct() const;

  // Fills one run of the image that starts at `memory`, which is aligned to a block.
  Failure Read(const FileImage::Run& run, std::byte* memory) const noexcept;

  Status AddToChecksum(std::span<const std::span<const std::uint8_t>> pieces,
                       Checksum& checksum) const;

 private:
  struct Entry {
    const std::uint8_t* mapped;
    DirectFile file;
  };

  std::vector<Entry> files_;  // In the order of their addresses.
};

}  // namespace kimi
