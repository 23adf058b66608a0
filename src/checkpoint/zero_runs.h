// Telling the zeros that a download has not yet filled from those that a model has by design.
//
// The file system cannot say: it may store any zeros as a hole, and a downloader may write its
// zeros out. But pruning and padding follow a tensor's rows or columns, and a download does not.
#pragma once

#include <span>
#include <string>

#include "base/file.h"
#include "checkpoint/file_layout.h"
#include "kimi/result.h"

namespace kimi {

// Bytes of a file that are all zero, and whose neighbours are not.
struct ZeroRun {
  Index begin = 0;
  Index end = 0;

  Index size() const { return end - begin; }
};

// How many of the first or the last bytes are zero.
Index LeadingZeros(std::span<const std::byte> bytes);
Index TrailingZeros(std::span<const std::byte> bytes);

enum class Edge : bool { kBegin, kEnd };

// Whether that edge of the run lies inside a row of a matrix, and the rows beyond it have no
// such zeros. Reads those rows.
Result<bool> IsTorn(const InputFile& file, const FileLayout& layout, ZeroRun run, Edge edge);

// Such as "file: tensor `name` and 3 more: 1.5 GiB from byte 4096 on are all zeros".
std::string Describe(const InputFile& file, const FileLayout& layout, ZeroRun run);

}  // namespace kimi
