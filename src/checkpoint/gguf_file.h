// The GGUF container: one file of keys, a tensor table, and data.
#pragma once

#include <cstdint>
#include <filesystem>

#include "base/mapped_file.h"
#include "base/value.h"
#include "checkpoint/settings.h"
#include "checkpoint/tensor_table.h"
#include "kimi/result.h"

namespace kimi {

class GgufFile {
 public:
  // Reads the keys only, so it succeeds whatever types the tensors have.
  static Result<GgufFile> Open(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return file_.path(); }

  // Valid until this object moves.
  Settings keys() const { return {path(), keys_}; }

  // Reads the tensor table, and hands the mapping over to `table`.
  Status MoveTensorsTo(TensorTable& table) &&;

 private:
  explicit GgufFile(MappedFile file) : file_(std::move(file)) {}

  MappedFile file_;
  Value keys_;
  std::uint64_t tensor_count_ = 0;
  std::size_t table_start_ = 0;
};

}  // namespace kimi
