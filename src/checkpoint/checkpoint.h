// Opens a checkpoint in any format. File layouts and naming quirks end here.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "base/mapped_file.h"
#include "checkpoint/model_spec.h"
#include "checkpoint/model_weights.h"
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
};

// `path` is a folder, or any one of a checkpoint's files. Reads headers and scalars only.
Result<Checkpoint> OpenCheckpoint(const std::filesystem::path& path);

}  // namespace kimi
