// A safetensors checkpoint by the names in its files, for writing another like it.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/mapped_file.h"
#include "base/value.h"
#include "checkpoint/model_spec.h"
#include "checkpoint/tensor_table.h"

namespace kimi {

struct FolderContents {
  // A tensor of floats, or all that make up a quantised module, under the name of its weight.
  struct Weight {
    std::string name;
    Shape shape;
    Matrix matrix;  // Its rows are all dimensions but the last.
  };

  std::filesystem::path folder;
  Value config;
  std::vector<Weight> weights;       // The linear modules in the model's order, and then the rest.
  std::vector<std::string> dropped;  // Tensors outside the text model that are not floats.
  std::vector<MappedFile> files;
};

// `path` is a safetensors checkpoint, and `spec` is its own. What libkimi ignores within the text
// model, such as scales for activations and further layers, is left out.
Result<FolderContents> ReadFolderContents(const std::filesystem::path& path, const ModelSpec& spec);

}  // namespace kimi
