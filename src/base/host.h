// What the machine offers this process, with affinity masks and cgroup limits taken into account.
#pragma once

#include <filesystem>

#include "base/numeric.h"

namespace kimi {

// The physical cores that the process can keep busy; at least 1. Tests replace `root`, under which
// /proc and /sys are read.
Index UsableCores(const std::filesystem::path& root = "/");

// The bytes that can be allocated without swapping. Cached files count as free.
Index AvailableMemory(const std::filesystem::path& root = "/");

}  // namespace kimi
