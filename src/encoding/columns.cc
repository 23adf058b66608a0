#include "encoding/columns.h"

#include <algorithm>
#include <utility>

namespace kimi {
namespace {

constexpr Index kArrayAlignment = 64;

// One of the arrays that a view reads.
struct Array {
  const std::uint8_t* data = nullptr;
  Index rows = 0;
  Index pitch = 0;
  Index row_bytes = 0;

  Index packed_bytes() const { return RoundUp(rows * row_bytes, kArrayAlignment); }
};

Index CodeBytes(Encoding encoding, Index cols) {
  const EncodingInfo& info = InfoOf(encoding);
  return CeilDiv(cols * info.block_bytes, info.block_cols);
}

Index CurveBytes(ScaleType type) {
  if (type == ScaleType::kE5m9) return 0;
  return type == ScaleType::kI8 ? 1 : 2;
}

// In the order of Matrix::Storage().
std::array<Array, 4> ArraysOf(const Matrix& view) {
  std::array<Array, 4> arrays;
  arrays[0] = {view.data, view.rows, view.row_bytes, CodeBytes(view.encoding, view.cols)};
  const ScaleGrid& grid = view.scales;
  if (grid.data == nullptr) return arrays;

  const Index rows = grid.TileRow(view.rows - 1) + 1;
  const Index tiles = CeilDiv(view.cols, grid.tile_cols);
  arrays[1] = {grid.data, rows, grid.row_bytes, tiles * ScaleBytesOf(grid.type)};
  const auto curve = [&](const std::uint8_t* data) -> Array {
    if (data == nullptr) return {};
    if (grid.type == ScaleType::kE5m9) return {data, 1, 0, BytesOf<std::uint16_t>(4)};
    return {data, rows, view.curves.row_bytes, tiles * CurveBytes(grid.type)};
  };
  arrays[2] = curve(view.curves.a);
  arrays[3] = curve(view.curves.b);
  return arrays;
}

}  // namespace

ColumnSeams ColumnSeams::Of(const Matrix& matrix) {
  const Index block = InfoOf(matrix.encoding).block_cols;
  // Kernels are fast only for the sizes of group that are published, and Cubic has many.
  const bool cubic = CubicBits(matrix.encoding) > 0;
  const bool nibbles = matrix.encoding == Encoding::kInt4 || matrix.encoding == Encoding::kMxfp4 ||
                       matrix.encoding == Encoding::kNvfp4;
  if (matrix.scales.data == nullptr) return {matrix.cols, block, block, false};
  const Index group = std::min(matrix.scales.tile_cols, matrix.cols);
  return {matrix.cols, block, group, cubic || (group == matrix.cols && !nibbles)};
}

bool ColumnSeams::Allow(Index parts) const {
  if (parts == 1) return true;
  const Index each = cols / parts;
  return cols % parts == 0 && each % block == 0 &&
         (each % group == 0 || (within_group && group % each == 0));
}

Matrix Columns(const Matrix& matrix, Index part, Index parts) {
  Matrix view = matrix;
  view.cols = matrix.cols / parts;
  const Index first = part * view.cols;
  view.data += CodeBytes(matrix.encoding, first);
  ScaleGrid& grid = view.scales;
  if (grid.data == nullptr) return view;

  const Index tile = first / grid.tile_cols;
  grid.data += tile * ScaleBytesOf(grid.type);
  grid.tile_cols = std::min(grid.tile_cols, view.cols);
  for (const std::uint8_t** curve : {&view.curves.a, &view.curves.b}) {
    if (*curve != nullptr) *curve += tile * CurveBytes(grid.type);
  }
  return view;
}

std::array<std::span<const std::uint8_t>, 4> Footprint(const Matrix& view) {
  std::array<std::span<const std::uint8_t>, 4> spans;
  std::ranges::transform(ArraysOf(view), spans.begin(), [](const Array& array) {
    return std::span(array.data,
                     array.rows == 0 ? 0 : (array.rows - 1) * array.pitch + array.row_bytes);
  });
  return spans;
}

Index FootprintBytes(const Matrix& view) {
  Index bytes = 0;
  for (const auto span : Footprint(view)) bytes += std::ssize(span);
  return bytes;
}

Index PackedBytes(const Matrix& view) {
  Index bytes = 0;
  for (const Array& array : ArraysOf(view)) bytes += array.packed_bytes();
  return bytes;
}

Matrix Pack(const Matrix& view, void* memory) {
  auto* next = static_cast<std::uint8_t*>(memory);
  const auto copy = [&](const Array& array) -> const std::uint8_t* {
    if (array.data == nullptr) return nullptr;
    for (Index row = 0; row < array.rows; ++row) {
      std::copy_n(array.data + row * array.pitch, array.row_bytes, next + row * array.row_bytes);
    }
    return std::exchange(next, next + array.packed_bytes());
  };
  const auto [codes, scales, a, b] = ArraysOf(view);
  Matrix packed = view;
  packed.data = copy(codes);
  packed.row_bytes = codes.row_bytes;
  packed.scales.data = copy(scales);
  packed.scales.row_bytes = scales.row_bytes;
  packed.curves.a = copy(a);
  packed.curves.b = copy(b);
  if (view.curves.row_bytes > 0) packed.curves.row_bytes = a.row_bytes;
  return packed;
}

}  // namespace kimi
