// Opens a DSpark or DFlash draft model.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/mapped_file.h"
#include "checkpoint/model_spec.h"
#include "checkpoint/model_weights.h"
#include "kimi/result.h"

namespace kimi {

struct DraftModel {
  std::string name;
  DraftSpec spec;
  DraftWeights weights;  // These two are views of `files`, and of the target's.
  DraftTables tables;
  std::vector<MappedFile> files;
  std::vector<std::string> notes;
};

// `path` is a folder, or one of its safetensors files. Fails unless the draft fits the target.
Result<DraftModel> OpenDraftModel(const std::filesystem::path& path, const ModelSpec& target,
                                  const Matrix& target_embedding);

}  // namespace kimi
