#pragma once

#include <fmt/core.h>

#include <random>
#include <string>

namespace kimi::cli::server {

// 128 bits that nobody can guess, in hexadecimal.
inline std::string RandomId() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

}  // namespace kimi::cli::server
