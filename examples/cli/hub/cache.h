// One repository in a Hugging Face cache:
//
//   models--OWNER--NAME/blobs/HASH              a file's bytes, put there only once they are whole
//   models--OWNER--NAME/snapshots/COMMIT/PATH   a link to its blob
//   models--OWNER--NAME/refs/main               the commit that was last downloaded
//   .locks/models--OWNER--NAME/HASH.lock        held with flock() while the blob is written
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "names.h"

namespace kimi::cli::hub {

struct CachedPath {
  std::string repository;
  std::string path;  // From the root of its snapshot. Empty for that root, or anything above it.
};

// Unset unless `path` is in a repository's folder in the cache at `root`. It need not exist.
std::optional<CachedPath> FindInCache(const std::filesystem::path& root,
                                      const std::filesystem::path& path);

// Each commit, hash and path must be one that names.h approves.
class RepositoryCache {
 public:
  RepositoryCache(std::filesystem::path root, std::string repository);

  std::filesystem::path Blob(const RepositoryFile& file) const;
  std::filesystem::path PartialBlob(const RepositoryFile& file) const;
  std::filesystem::path LockFile(const RepositoryFile& file) const;
  std::filesystem::path Snapshot(const std::string& commit) const;

  // The model that ChooseModel() finds in the snapshot where it is most complete. Among equals,
  // that is the current one, or else the latest. Failing that, and with no `quant`, the current
  // snapshot, which may hold a tokenizer.
  std::optional<std::filesystem::path> FindModel(const std::string& quant) const;

  // Throws unless the cache's disk can take so much more. Creates nothing.
  void RequireSpace(std::uint64_t bytes) const;

  void CreateFolders() const;

  // Puts the file, whose blob is whole, in the snapshot.
  void Link(const std::string& commit, const RepositoryFile& file) const;

  void SetCurrent(const std::string& commit) const;

 private:
  std::filesystem::path root_;
  std::string repository_;
  std::filesystem::path folder_;
};

}  // namespace kimi::cli::hub
