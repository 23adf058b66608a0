// Cutting a matrix between its columns, which only a copy makes whole again.
#pragma once

#include <array>
#include <span>

#include "encoding/matrix.h"

namespace kimi {

// Where a matrix can be cut into equal parts without losing a bit.
struct ColumnSeams {
  Index cols;
  Index block;        // A part is whole blocks,
  Index group;        // and whole groups with one scale,
  bool within_group;  // or if this allows it, an equal part of one.

  static ColumnSeams Of(const Matrix& matrix);
  bool Allow(Index parts) const;

  bool operator==(const ColumnSeams&) const = default;
};

// One of such parts. Its rows lie as far apart as the whole matrix's, so that kernels cannot take
// it until it is packed or placed, and Footprint() takes the place of its Storage().
Matrix Columns(const Matrix& matrix, Index part, Index parts);

// The bytes that a view's rows lie among.
std::array<std::span<const std::uint8_t>, 4> Footprint(const Matrix& view);
Index FootprintBytes(const Matrix& view);

// Copies any view to `memory`, which has PackedBytes(), with nothing between its rows.
Index PackedBytes(const Matrix& view);
Matrix Pack(const Matrix& view, void* memory);

}  // namespace kimi
