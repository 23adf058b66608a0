// A model as llama.cpp expects to find it in a GGUF, whatever it was read from.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "checkpoint/vocabulary.h"
#include "checkpoint/writing/gguf_header.h"

namespace kimi {

// A tensor whose type is yet to be chosen. Its rows are those of `matrices`, one after another.
struct ExportedTensor {
  enum class Types : std::uint8_t { kAny, kF32 };

  std::string name;
  Shape shape;
  Types types = Types::kAny;
  Part part = Part::kNorms;  // Of no account in a tower.
  Index layer = -1;          // If it belongs to one.

  // Of one shape: a matrix for each expert, one for each head of MLA's two expansions, or else one.
  // A tower's queries and keys come in pairs of rows, since they change places. A tensor of floats
  // may have its values in rows of any length.
  std::vector<Matrix> matrices;
  bool transposed = false;  // Whether each gives its columns as rows.

  // Owns what `matrices` view, if that had to be computed.
  std::shared_ptr<const std::vector<float>> computed;
};

// Views the checkpoint's files. It lacks the keys that depend on the types (general.file_type,
// general.quantization_version and quantize.*) and those of a split.
struct GgufExport {
  GgufKeys keys;
  std::vector<ExportedTensor> tensors;  // Layer by layer.
  std::vector<std::string> notes;  // What the file will lack, or llama.cpp will read otherwise.
};

// These read next to no weights, and fail with kUnsupported for what the keys cannot express.
// `vocabulary` is null if the model has none.
Result<GgufExport> ExportModel(const Checkpoint& checkpoint, const Vocabulary* vocabulary);
Result<GgufExport> ExportTower(const VisionTower& tower, std::string_view model_name);

}  // namespace kimi
