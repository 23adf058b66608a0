// A GGUF model may be split into files named <stem>-00001-of-0000N.gguf. Each is a whole GGUF, and
// the first has the model's keys.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "checkpoint/gguf_file.h"
#include "checkpoint/tensor_table.h"
#include "kimi/result.h"

namespace kimi {

struct SplitName {
  static std::optional<SplitName> Parse(const std::filesystem::path& path);

  std::string Part(Index number) const;  // The file name of a part, counted from 1.

  std::string stem;
  Index count = 0;
};

// Given any part of a model, opens the first. A whole file is its own first part.
Result<GgufFile> OpenFirstPart(const std::filesystem::path& path);

// Given the first part, reads the tensors of all.
Result<TensorTable> ReadAllParts(GgufFile first);

}  // namespace kimi
