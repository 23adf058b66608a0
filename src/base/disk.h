// Whether a file can be written, found out before the work that makes it; and reading a small one.
#pragma once

#include <filesystem>
#include <string>

#include "base/numeric.h"
#include "kimi/result.h"

namespace kimi {

// Fails if the disk that `path` would lie on is known to have fewer `bytes` free.
Status CheckFreeSpace(const std::filesystem::path& path, Index bytes);

// Writing past the process's limit would raise SIGXFSZ, which ends it.
Status CheckFileSizeLimit(const std::filesystem::path& path, Index bytes);

Result<std::string> ReadSmallFile(const std::filesystem::path& path, Index most_bytes);

}  // namespace kimi
