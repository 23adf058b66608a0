// How weights lie in GPU memory: as they are stored, but for padding.
//
// A row is filled up with zeros to whole groups of 32 columns. It starts at a multiple of 16 bytes,
// and a long one at a sector. A block of 256 values starts at a multiple of 4 bytes. Separate
// scales have rows that start at multiples of 16; those of FP8 are widened to float32.
#pragma once

#include <algorithm>
#include <bit>

#include "encoding/matrix.h"

namespace kimi::cuda {

// Kernels decode a row in groups of this many columns, eight to each of four lanes.
inline constexpr int kGroupCols = 32;

// The unit in which a GPU reads memory.
inline constexpr int kSectorBytes = 32;

struct Layout {
  int block_cols;
  int block_bytes;      // With padding.
  int run;              // Lane c has columns 8c to 8c + 7, or else 4c to 4c + 3 and 16 more.
  int lane_bytes;       // What a lane loads at once.
  int scale_cols = 0;   // For tensor cores, separate scales are staged for this many columns,
  int scale_bytes = 0;  // in this many bytes.

  constexpr Index BytesFor(Index cols) const { return CeilDiv(cols, block_cols) * block_bytes; }
  constexpr Index RowBytes(Index cols) const {
    const Index bytes = BytesFor(RoundUp(cols, kGroupCols));
    return RoundUp(bytes, bytes >= 1024 ? kSectorBytes : 16);
  }
};

constexpr Layout LayoutOf(Encoding encoding) {
  switch (encoding) {
    case Encoding::kF32:
      return {1, 4, 4, 16};
    case Encoding::kF16:
    case Encoding::kBf16:
      return {1, 2, 8, 16};
    case Encoding::kFp8:
      return {1, 1, 4, 4, 128, 4};
    case Encoding::kInt4:
      return {2, 1, 8, 4, 32, 2};
    case Encoding::kQ4_0:
      return {32, 18, 4, 4};
    case Encoding::kQ5_0:
      return {32, 22, 4, 4};
    case Encoding::kQ8_0:
      return {32, 34, 4, 4};
    case Encoding::kQ2K:
      return {256, 84, 4, 4};
    case Encoding::kQ3K:
      return {256, 112, 4, 4};
    case Encoding::kQ4K:
      return {256, 144, 4, 4};
    case Encoding::kQ5K:
      return {256, 176, 4, 4};
    case Encoding::kQ6K:
      return {256, 212, 4, 4};
  }
  return {};
}

// Whether the tensor-core kernels can read the scales of a placed matrix. They can for every
// published model; other layouts take the plain kernel.
constexpr bool SuitsTensorCores(const Matrix& matrix) {
  const ScaleGrid& grid = matrix.scales;
  const Layout layout = LayoutOf(matrix.encoding);
  if (layout.scale_cols == 0 || grid.data == nullptr) {
    return layout.scale_cols == 0 && grid.data == nullptr;
  }
  if (matrix.encoding == Encoding::kInt4) {
    return grid.encoding == Encoding::kBf16 && grid.tile_rows == 1 &&
           grid.tile_cols == layout.scale_cols;
  }
  return std::has_single_bit(static_cast<std::uint64_t>(grid.tile_rows)) &&
         std::has_single_bit(static_cast<std::uint64_t>(grid.tile_cols)) &&
         grid.tile_cols >= std::min<Index>(layout.scale_cols, matrix.cols);
}

}  // namespace kimi::cuda
