#include "support/reference_matrices.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "checkpoint/gguf_split.h"
#include "checkpoint/json.h"
#include "checkpoint/safetensors_file.h"
#include "support/files.h"

namespace kimi::test {
namespace {

const Tensor& Get(const TensorTable& table, const std::string& name) {
  const Tensor* tensor = table.Find(name);
  if (tensor == nullptr) throw std::runtime_error(table.Where(name) + " is missing");
  return *tensor;
}

template <typename T>
std::vector<T> Copy(const Tensor& tensor) {
  std::vector<T> values(TensorBytes(*tensor.type, tensor.shape).value_or(0) / sizeof(T));
  std::memcpy(values.data(), tensor.data, values.size() * sizeof(T));
  return values;
}

// Made without the checkpoint reader, so that a fault there cannot hide one in a decoder.
Matrix CubicMatrix(const TensorTable& table, const std::string& name, const Settings& entry) {
  const auto data = [&](const char* suffix) { return Get(table, name + ".weight_" + suffix).data; };
  const std::vector<Index> group = entry.Integers("group_size");
  Matrix matrix = MakeMatrix(CubicEncoding(static_cast<int>(entry.Count("num_bits"))),
                             entry.Count("rows"), entry.Count("cols"), data("packed"));
  const Index tiles = CeilDiv(matrix.cols, group.back());
  const auto grid = [&](const char* suffix, ScaleType type) {
    return ScaleGrid{.data = data(suffix),
                     .type = type,
                     .row_bytes = tiles * ScaleBytesOf(type),
                     .tile_rows = group.size() == 2 ? group.front() : 1,
                     .tile_cols = group.back()};
  };

  const std::string_view format = entry.Text("metadata_format");
  if (format.starts_with("int8")) {
    matrix.scales = grid("scale", ScaleType::kI8);
    matrix.factor = LoadUnaligned<float>(data("scale_global"));
    matrix.curves = {.a = data("ab"),
                     .row_bytes = tiles,
                     .a_step = LoadUnaligned<float>(data("a_global")),
                     .b_step = LoadUnaligned<float>(data("b_global"))};
  } else if (format.starts_with("e5m9")) {
    matrix.scales = grid("metadata", ScaleType::kE5m9);
    matrix.curves = {.a = data("curve_a"), .b = data("curve_b")};
  } else {
    matrix.scales = grid("scale", ScaleType::kF32);
    matrix.curves = {.a = data("a"), .b = data("b"), .row_bytes = BytesOf<std::uint16_t>(tiles)};
  }
  return matrix;
}

std::vector<ReferenceMatrix> Sorted(std::vector<ReferenceMatrix> matrices) {
  std::sort(matrices.begin(), matrices.end(),
            [](const ReferenceMatrix& a, const ReferenceMatrix& b) { return a.name < b.name; });
  return matrices;
}

}  // namespace

std::vector<ReferenceMatrix> ReferenceBlocks() {
  const std::optional<std::filesystem::path> root = ReferenceData();
  if (!root) return {};
  const auto table = std::make_shared<TensorTable>(
      ReadAllParts(OpenFirstPart(*root / "golden/gguf/all-types/blocks.gguf").value()).value());
  std::vector<ReferenceMatrix> matrices;
  for (const auto& [name, tensor] : table->tensors()) {
    if (name.ends_with(".f32")) continue;
    const Tensor& expected = Get(*table, name + ".f32");
    matrices.push_back({.name = name,
                        .matrix = table->TakeMatrix(name, expected.shape).value(),
                        .expected = Copy<float>(expected),
                        .owner = table});
  }
  return Sorted(std::move(matrices));
}

std::vector<ReferenceMatrix> ReferenceCubicMatrices() {
  const std::optional<std::filesystem::path> root = ReferenceData();
  if (!root) return {};
  const std::filesystem::path folder = *root / "golden/cubic/matrices";
  const auto table = std::make_shared<TensorTable>(ReadSafetensorsFolder(folder).value());
  const Value json = ReadJsonFile(folder / "case.json").value();
  const Settings entries = Settings(folder / "case.json", json).Section("matrices");
  std::vector<ReferenceMatrix> matrices;
  for (const auto& [tensor_name, tensor] : table->tensors()) {
    if (!tensor_name.ends_with(".expected")) continue;
    const std::string name = tensor_name.substr(0, tensor_name.rfind('.'));
    matrices.push_back({.name = name,
                        .matrix = CubicMatrix(*table, name, entries.Section(name)),
                        .expected = Copy<float>(tensor),
                        .carriers = Copy<std::int8_t>(Get(*table, name + ".expected_carrier")),
                        .owner = table});
  }
  if (!entries.status().ok()) throw std::runtime_error(entries.status().message());
  return Sorted(std::move(matrices));
}

}  // namespace kimi::test
