#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "checkpoint/importance.h"
#include "tools/quantize/conversion.h"

namespace kimi::tools {

// Hands out an importance matrix, and keeps account of what it lacks.
class Weighting {
 public:
  // With an empty path, all columns count alike.
  static Result<Weighting> Open(const std::filesystem::path& path);

  // Points the matrices of the tensor with this GGUF name at their vectors, which live as long as
  // this object. Fails if those are of another shape.
  Status Attach(const std::string& name, std::span<Conversion> matrices);

  // After the last Attach(). Fails if the file had nothing for any of them.
  Status Review(std::vector<std::string>& notes) const;

  const std::filesystem::path& path() const { return path_; }
  const Importance& importance() const { return importance_; }

 private:
  const Importance::Entry* Find(const std::string& name) const;

  std::filesystem::path path_;
  Importance importance_;
  Index found_ = 0;
  std::vector<std::string> missing_;
  std::vector<std::string> unreached_;  // A name for each such matrix.
};

}  // namespace kimi::tools
