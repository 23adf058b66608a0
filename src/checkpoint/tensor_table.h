// The tensors of all of a checkpoint's files, by name, whatever the container.
#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/functional/function_ref.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/mapped_file.h"
#include "encoding/matrix.h"
#include "kimi/result.h"

namespace kimi {

// The outermost dimension first, as in PyTorch.
using Shape = absl::InlinedVector<Index, 4>;

// Whether the two are equal but for leading dimensions of 1, which some writers drop.
bool SameShape(const Shape& a, const Shape& b);

// An element type as a container names it.
struct TensorType {
  std::string_view name;
  Index block_values;
  Index block_bytes;
  std::optional<Encoding> encoding;  // Unset unless a tensor of this type is a matrix by itself.
};

struct Tensor {
  const TensorType* type = nullptr;
  Shape shape;
  const std::uint8_t* data = nullptr;
  std::uint32_t file = 0;  // Counted in the order that files were added.
  bool used = false;       // Whether Take() has given it out.
  bool renamed = false;    // Whether its file knows it by the prefix that Rename() replaced.
};

// What a file's header claims about one tensor.
struct TensorEntry {
  std::string name;
  const TensorType* type = nullptr;
  Shape shape;
  Index offset = 0;  // From the start of the file's data.
  Index bytes = 0;
};

// Unset if a dimension is negative, the size is beyond any file, or the values fill no whole number
// of blocks.
std::optional<Index> TensorBytes(const TensorType& type, const Shape& shape);

class TensorTable {
 public:
  // `location` stands for the whole checkpoint in messages.
  explicit TensorTable(std::filesystem::path location) : location_(std::move(location)) {}

  void Reserve(std::size_t tensors) { tensors_.reserve(tensors); }

  // Checks that `entries` lie end to end from `data_start`, each at a multiple of `alignment` from
  // there, and that they end where the file does, padding aside.
  Status AddFile(MappedFile file, Index data_start, Index alignment,
                 std::vector<TensorEntry> entries);

  // Gives the prefix `to` to every name that begins with `from`. Messages keep the files' spelling.
  // Call it at most once, after all files are added.
  Status Rename(std::string_view from, std::string_view to);

  const Tensor* Find(const std::string& name) const;

  // The tensor, now marked as used. Fails unless it exists and has this shape.
  Result<const Tensor*> Take(const std::string& name, const Shape& shape);

  // The same, as a matrix whose rows are all dimensions but the last. Fails unless its type has an
  // encoding.
  Result<Matrix> TakeMatrix(const std::string& name, const Shape& shape);

  // The values of a vector of `count` floats, which may be a scalar. Fails unless all are finite.
  Result<std::vector<float>> TakeFactors(const std::string& name, Index count);

  // "file: tensor `name`", to begin a message with.
  std::string Where(const std::string& name) const;

  // The errors of Take(). For the second, the tensor must exist.
  Status Missing(const std::string& name) const;
  Status Misshapen(const std::string& name, const Shape& expected) const;

  const std::filesystem::path& location() const { return location_; }
  const std::unordered_map<std::string, Tensor>& tensors() const { return tensors_; }
  Index bytes() const { return bytes_; }

  // Passes on the mappings, which views need. No tensor may be looked up afterwards.
  std::vector<MappedFile> ReleaseFiles() { return std::move(files_); }

 private:
  std::filesystem::path location_;
  std::vector<MappedFile> files_;
  std::unordered_map<std::string, Tensor> tensors_;
  Index bytes_ = 0;
  std::string old_prefix_;  // Both are empty unless Rename() changed a name.
  std::string new_prefix_;
};

// Fails with kNotFound, listing every one of `names` that `folder` lacks.
Status RequireFiles(const std::filesystem::path& folder, std::span<const std::string> names);

// Calls `read` for each of `count` files. Goes on past damaged ones, so that one error lists them
// all.
Status ReadEach(Index count, absl::FunctionRef<Status(Index)> read);

}  // namespace kimi
