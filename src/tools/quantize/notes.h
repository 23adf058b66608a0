#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace kimi::tools {

// The first of `count` things, and how many more there are.
inline std::string NameSome(std::string_view first, std::size_t count) {
  return count == 1 ? std::string(first) : fmt::format("{} and {} more", first, count - 1);
}

}  // namespace kimi::tools
