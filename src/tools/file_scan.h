// One pass over a file, for all that Verify() wants to know of its bytes.
#pragma once

#include <absl/functional/function_ref.h>

#include <vector>

#include "base/file.h"
#include "checkpoint/file_layout.h"
#include "checkpoint/zero_runs.h"
#include "kimi/tools/verify.h"

namespace kimi::tools {

inline constexpr Index kDiskBlock = 4096;  // The least that a file system leaves unwritten.

struct FileScan {
  std::vector<ZeroRun> zeros;     // Every run of at least kDiskBlock.
  std::vector<Index> non_finite;  // For each tensor, how many of its blocks have such a float.
  Index position = 0;             // How far it has read.
};

// Reads the file in order, and gives all of it to `hasher` unless that is null. `advance` is told
// each new position, and may fail. After a failure, `scan` has what was found until then.
Status ScanFile(const InputFile& file, const FileLayout& layout, const Hasher* hasher,
                absl::FunctionRef<Status(Index position)> advance, FileScan& scan);

}  // namespace kimi::tools
