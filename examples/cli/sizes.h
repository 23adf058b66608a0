#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "command.h"

namespace kimi::cli {

// "1.5GiB", "64GB", "64G" or "1048576". Units with an i, and single letters, are powers of 1024.
// Throws UsageError.
std::uint64_t ParseSize(std::string_view text);

// A size above 0.
Flag Size(const char* names, std::uint64_t& target, const char* help);

}  // namespace kimi::cli
