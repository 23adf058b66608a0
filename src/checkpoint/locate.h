// Works out which checkpoint a user's path means. Links are never resolved: in a Hugging Face cache
// that would lose a file's name and its neighbours.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "kimi/result.h"

namespace kimi {

inline constexpr std::string_view kConfigFile = "config.json";
inline constexpr std::string_view kIndexFile = "model.safetensors.index.json";

enum class Container : std::uint8_t { kSafetensors, kGguf };

struct Location {
  Container container;
  std::filesystem::path path;   // The folder of safetensors, or any one part of a GGUF.
  std::filesystem::path shard;  // The name of the safetensors file that the user gave, if any.
};

// Fails with kNotFound if `path` holds no model, and with kInvalidArgument if it holds several.
Result<Location> Locate(const std::filesystem::path& path);

// `path` if it is a folder, and otherwise the folder that holds it. For a repository in a Hugging
// Face cache, the snapshot that its refs/main names, unless another has a more complete model: then
// the latest such. Fails if `path` does not exist.
Result<std::filesystem::path> FolderAt(const std::filesystem::path& path);

// The names in a folder, sorted, without hidden ones.
Result<std::vector<std::filesystem::path>> ListFolder(const std::filesystem::path& folder);

// Whether `path` is a file that is named as a GGUF or begins as one.
bool IsGguf(const std::filesystem::path& path);

// Whether anything has this name, if only a broken link, which is for its reader to report.
bool IsPresent(const std::filesystem::path& path);

}  // namespace kimi
