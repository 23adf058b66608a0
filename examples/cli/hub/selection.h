// Which of a repository's files make the model that a user has named.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "names.h"

namespace kimi::cli::hub {

// The path to open, from the repository's root. With no `quant` that is the root itself if it has
// safetensors, or else the only GGUF. Unset if there is no such model; throws if there are several.
std::optional<std::string> ChooseModel(std::span<const RepositoryFile> files,
                                       const ModelName& name);

// Whether `files` has every split of the GGUF that `path` is a part of.
bool HasAllSplits(std::span<const RepositoryFile> files, const std::string& path);

struct Selection {
  std::vector<RepositoryFile> files;
  std::string model;  // As from ChooseModel(); the root, unless the files have exactly one GGUF.
};

// The model, and whatever `patterns` match; with patterns and no `quant`, only the latter. A GGUF
// brings all its splits, and an mmproj. Throws, saying what there is, if anything is not found.
Selection SelectFiles(std::span<const RepositoryFile> files, const ModelName& name,
                      std::span<const std::string> patterns);

}  // namespace kimi::cli::hub
