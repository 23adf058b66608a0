// The names that become parts of paths and URLs, and what makes each safe for that.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kimi::cli::hub {

struct ModelName {
  // Of OWNER/NAME or OWNER/NAME:QUANT, if the Hub allows such a repository.
  static std::optional<ModelName> Parse(std::string_view text);

  std::string repository;
  std::string quant;  // May be empty.
};

struct RepositoryFile {
  std::string path;  // IsSafePath().
  std::uint64_t size = 0;
  std::string hash;  // The SHA-256 of an LFS file, or else Git's SHA-1. Empty if it is not known.
};

inline constexpr std::size_t kSha1Digits = 40;
inline constexpr std::size_t kSha256Digits = 64;

bool IsHash(std::string_view text, std::size_t digits);

// Whether it is relative, stays below its folder on any system, has no control characters, and is
// not too long to open.
bool IsSafePath(std::string_view path);

}  // namespace kimi::cli::hub
