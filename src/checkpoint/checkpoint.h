// Opens a checkpoint in any format. File layouts and naming quirks end here.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/mapped_file.h"
#include "checkpoint/draft_model.h"
#include "checkpoint/model_spec.h"
#include "checkpoint/model_weights.h"
#include "checkpoint/vision_tower.h"
#include "kimi/result.h"

namespace kimi {

struct Checkpoint {
  std::string name;
  std::string container;     // "safetensors" or "gguf".
  std::string architecture;  // As the checkpoint names it.
  ModelSpec spec;            // Validated.
  ModelWeights weights;      // Views of `files`, every shape checked against `spec`.
  std::vector<MappedFile> files;
  Index tensors = 0;               // Every tensor in the files, used or not,
  Index bytes = 0;                 // and the size of their data.
  std::vector<std::string> notes;  // Sentences for the user about what had to be assumed.

  // Or why there is none to use, which matters only once a picture is given.
  Result<VisionTower> tower = NoTowerInGguf();
  std::optional<TokenId> media_token;  // If the settings name the placeholder.

  // If the caller has added one. Its spec and its files have then moved to those above.
  std::optional<DraftModel> draft;

  // If the caller sets it, the model is opened only to calibrate, on chunks of so many tokens.
  Index chunk_tokens = 0;
};

// `path` is a folder, or any one of a checkpoint's files. Reads headers and scalars only. `mmproj`,
// unless empty, is the tower, and must be usable.
Result<Checkpoint> OpenCheckpoint(const std::filesystem::path& path,
                                  const std::filesystem::path& mmproj = {});

}  // namespace kimi
