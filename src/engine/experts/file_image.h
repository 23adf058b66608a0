#pragma once

#include <absl/container/inlined_vector.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/direct_file.h"
#include "encoding/weights.h"

namespace kimi {

// The blocks of their files that some mapped matrices lie in, end to end: what to read, so as to
// use them without the mapping. It touches no weight, and for one expert it allocates nothing.
class FileImage {
 public:
  struct Run {
    const std::uint8_t* mapped;  // At the start of a block.
    Index needed;                // The rest of the last block may be past the end of the file.
    Index at;                    // In the image.

    Index bytes() const { return RoundUp(needed, kDiskBlock); }

    // At most `most` bytes from `first`. Both are whole blocks.
    Run Part(Index first, Index most) const {
      return {mapped + first, std::min(needed - first, most), at + first};
    }
  };

  FileImage() = default;
  explicit FileImage(std::span<const Matrix> matrices);
  explicit FileImage(const FfnWeights& expert)
      : FileImage(std::array{expert.gate, expert.up, expert.down}) {}

  std::span<const Run> runs() const { return runs_; }
  Index bytes() const { return runs_.empty() ? 0 : runs_.back().at + runs_.back().bytes(); }

  // The view of one of the matrices, in an image that starts at `memory`.
  Matrix Moved(const Matrix& mapped, const std::byte* memory) const;

 private:
  absl::InlinedVector<Run, 12> runs_;  // In the order of their addresses.
};

}  // namespace kimi
