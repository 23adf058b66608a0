// Definitions that every other header uses.
#pragma once

#include <cstdint>
#include <string_view>

#define KIMI_API __attribute__((visibility("default")))

#define KIMI_VERSION_MAJOR 0
#define KIMI_VERSION_MINOR 1
#define KIMI_VERSION_PATCH 0

namespace kimi {

/// An index into a model's vocabulary.
using TokenId = std::int32_t;

/// The version of the library that is loaded, as "major.minor.patch".
KIMI_API std::string_view Version() noexcept;

}  // namespace kimi
