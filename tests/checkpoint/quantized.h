// For tests that quantise one module of the tiny model by hand.
#pragma once

#include <numeric>
#include <string>
#include <vector>

#include "checkpoint/fixtures.h"

namespace kimi::test {

// A tensor with one byte throughout.
inline StoredTensor Filled(const std::string& dtype, Index rows, Index cols, unsigned char byte) {
  const Index size = dtype.ends_with("32") ? 4 : dtype.ends_with("16") ? 2 : 1;
  return {dtype, {rows, cols}, std::string(rows * cols * size, static_cast<char>(byte))};
}

inline StoredTensor Scalar(float value) { return {"F32", {}, BytesOf<float>({value})}; }

// Counts up from 1.
inline StoredTensor Scales(const std::vector<Index>& shape) {
  std::vector<float> values(std::accumulate(shape.begin(), shape.end(), 1L, std::multiplies()));
  std::iota(values.begin(), values.end(), 1.0F);
  return {"F32", shape, BytesOf(values)};
}

// The module is the first layer's gate.
class QuantizedFixture : public SafetensorsFixture {
 protected:
  static constexpr Index kRows = 96;
  static constexpr Index kCols = 64;
  static constexpr const char* kModule = "model.layers.0.mlp.gate_proj";

  StoredTensor& Stored(const std::string& suffix) {
    return model.tensors[kModule + ("." + suffix)];
  }
  void Erase(const std::string& suffix) { model.tensors.erase(kModule + ("." + suffix)); }

  // Replaces all tensors of a module with these, which are named by their suffixes.
  void Store(const std::map<std::string, StoredTensor>& tensors,
             const std::string& module = kModule) {
    const std::string prefix = module + ".";
    std::erase_if(model.tensors,
                  [&](const auto& entry) { return entry.first.starts_with(prefix); });
    for (const auto& [suffix, tensor] : tensors) model.tensors[prefix + suffix] = tensor;
  }

  void Declare(const std::string& json) { model.config["quantization_config"] = json; }
  Result<Checkpoint> OpenDeclaring(const std::string& json) {
    return OpenWith({{"quantization_config", json}});
  }

  // From three shards, which parts the weights from their scales.
  float ValueAt(Index row, Index col) {
    const TempDir shards;
    model.Write(shards.path(), 3);
    return Values(OpenCheckpoint(shards.path())->weights.layers[0].dense.gate)
        .at(row * kCols + col);
  }
};

}  // namespace kimi::test
