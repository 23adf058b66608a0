// Writes safetensors checkpoints, sound or deliberately not.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace kimi::test {

// The bytes of `values`, as a file holds them.
template <typename T>
std::string BytesOf(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

struct StoredTensor {
  std::string dtype;
  std::vector<std::int64_t> shape;
  std::string data;

  // Sets one element of an F32 or BF16 tensor, counted in storage order.
  void Set(std::size_t index, float value);
};

// From each key to its value, which is JSON text: {{"hidden_act", "\"silu\""}}.
using JsonMembers = std::map<std::string, std::string>;
std::string JsonObject(const JsonMembers& members);

// A whole file from its two parts.
std::string SafetensorsFile(std::string_view header, std::string_view data);

struct SafetensorsModel {
  JsonMembers config;
  std::map<std::string, StoredTensor> tensors;

  // Writes config.json and model.safetensors. With more shards, writes an index and deals the
  // tensors in turn to model-1.safetensors and so on, which parts weights from their scales.
  void Write(const std::filesystem::path& folder, std::size_t shards = 1) const;
};

}  // namespace kimi::test
