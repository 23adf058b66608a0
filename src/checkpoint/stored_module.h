// The tensors that hold one matrix in a safetensors checkpoint, in every format's spelling.
#pragma once

#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "checkpoint/quantization_config.h"
#include "checkpoint/tensor_table.h"
#include "encoding/matrix.h"
#include "kimi/result.h"

namespace kimi {

// Reading marks the tensors that it uses. Any other companion is left for the caller to object to.
class StoredModule {
 public:
  // The matrix must have `rows` outputs and `cols` inputs.
  StoredModule(TensorTable& table, std::string name, Index rows, Index cols)
      : table_(table), name_(std::move(name)), rows_(rows), cols_(cols) {}

  static bool Exists(const TensorTable& table, const std::string& name);

  // Lets the tensors say what the module is. Unless that is floats, it must be one of `schemes`,
  // which are all or some of those in `config`.
  Result<Matrix> Read(const QuantizationConfig& config, const std::set<Scheme>& schemes) const;

  // Floats if `group` is null. A fused matrix has `parts` sets of the values that belong to a whole
  // matrix, and the result has those of `part`.
  Result<Matrix> ReadCubic(const CubicGroup* group, int part = 0, int parts = 1) const;

 private:
  std::string Name(std::string_view suffix) const;
  const Tensor* Find(std::string_view suffix) const { return table_.Find(Name(suffix)); }
  std::string Where(std::string_view suffix) const { return table_.Where(Name(suffix)); }
  Result<const Tensor*> Get(std::string_view suffix,
                            std::initializer_list<std::string_view> types) const;

  Result<std::string_view> FindPayload() const;
  Result<std::optional<Encoding>> Identify(std::string_view payload) const;
  Result<Matrix> Codes(std::string_view payload, Encoding encoding) const;

  Tile Resolve(Tile tile) const;
  Shape GridShape(Tile tile) const;
  Result<Tile> ChooseTile(std::string_view suffix, Encoding encoding,
                          const std::set<Scheme>& schemes) const;
  Result<ScaleGrid> Grid(std::string_view suffix, std::initializer_list<std::string_view> types,
                         Tile tile) const;
  Result<float> Factor(std::string_view suffix, int part = 0, int parts = 1) const;
  Result<float> Nvfp4Factor(std::string_view payload) const;

  Status AddLegacyMetadata(Tile tile, Matrix& matrix) const;
  Status AddCompactMetadata(Tile tile, int part, int parts, Matrix& matrix) const;
  Status AddE5m9Metadata(Tile tile, int part, int parts, Matrix& matrix) const;

  TensorTable& table_;
  std::string name_;
  Index rows_;
  Index cols_;
};

}  // namespace kimi
