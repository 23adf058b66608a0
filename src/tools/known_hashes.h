// The hashes that downloaders leave beside their files.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "kimi/tools/verify.h"

namespace kimi::tools {

struct KnownHash {
  HashFunction function;  // A SHA-1 is Git's: it covers "blob SIZE\0" and then the file.
  std::string digest;
  std::string source;  // Where it was found, for messages.
};

struct ListedFile {
  std::filesystem::path name;
  KnownHash hash;
};

// From the first of these that has one: the name of the blob that `file` links to in a Hugging Face
// cache, the metadata of a download to a folder, and a SHA256SUMS in its folder or any above.
std::optional<KnownHash> FindKnownHash(const std::filesystem::path& file);

// The files of `folder` itself that a SHA256SUMS in it or above it lists, whether they are there or
// not.
std::vector<ListedFile> FindListedFiles(const std::filesystem::path& folder);

}  // namespace kimi::tools
