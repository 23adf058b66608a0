// How weights lie in GPU memory: as they are stored, but for padding and the type of some scales.
//
// A row is filled up with zeros to whole groups of 32 columns. It starts at a multiple of 16 bytes,
// and a long one at a sector. In the encodings that tensor cores read, the codes of a block of 256
// values start at a multiple of 4 bytes.
#pragma once

#include <algorithm>
#include <bit>

#include "encoding/matrix.h"

namespace kimi::cuda {

// Kernels decode a row in groups of this many columns, each in four parts of eight.
inline constexpr int kGroupCols = 32;

// The unit in which a GPU reads memory.
inline constexpr int kSectorBytes = 32;

// The stride that rows of `width` activations need in bf16.
constexpr Index AlignedWidth(Index width) { return RoundUp(width, 8); }

// How the four lanes that have a row share it in the tensor-core product.
enum class Sharing : std::uint8_t {
  kUntuned,  // That product does not take the encoding.
  kParts,    // Each takes one part of every group.
  kGroups,   // Each takes every fourth group whole, and so decodes a quarter of the scales.
};

// How the separate scales of an encoding are placed, and which of them tensor cores can read.
struct Scaling {
  enum Kind : std::uint8_t {
    kNone,
    kStrips,  // As stored, in rows padded to 16 bytes. Read if each is a `type` for `cols` columns.
    kTiles,   // Widened. Read if the sides of a tile are powers of two, and it has `cols` or more.
    kRows,    // Widened. Read if each is for one whole row.
  };

  Kind kind = kNone;
  int cols = 0;
  ScaleType type = ScaleType::kF32;
  bool curved = false;  // Whether each is followed by its Cubic curve: a and b, in binary16.

  // Whether scales of any type become float32, multiplied by the matrix's factor.
  constexpr bool widened() const { return kind == kTiles || kind == kRows; }
  constexpr int bytes() const { return static_cast<int>(ScaleBytesOf(type)) + (curved ? 4 : 0); }
};

struct Layout {
  int block_cols;
  int block_bytes;  // With padding.
  int run;          // Part c has columns 8c to 8c + 7, or else 4c to 4c + 3 and 16 more.
  Sharing sharing = Sharing::kUntuned;
  int lane_bytes = 4;  // What a lane loads at once.
  Scaling scaling = {};
  int front_padding = 0;  // Of a block. The rest is behind it.

  constexpr bool tuned() const { return sharing != Sharing::kUntuned; }
  constexpr Index BytesFor(Index cols) const { return CeilDiv(cols, block_cols) * block_bytes; }
  constexpr Index RowBytes(Index cols) const {
    const Index bytes = BytesFor(RoundUp(cols, kGroupCols));
    return RoundUp(bytes, bytes >= 1024 ? kSectorBytes : 16);
  }
};

constexpr Layout LayoutOf(Encoding encoding) {
  using enum Sharing;
  const auto cubic = [&](Sharing sharing, int lane_bytes) {
    const int bits = CubicBits(encoding);
    return Layout{8, bits, 8, sharing, lane_bytes, {Scaling::kTiles, 256, {}, bits > 2}};
  };
  const auto codebook = [](int stored_bytes) {
    const int padding = stored_bytes % 4;
    return Layout{256, stored_bytes + padding, 8, kGroups, 4, {}, padding};
  };
  switch (encoding) {
    case Encoding::kF32:
      return {1, 4, 4, kParts, 16};
    case Encoding::kF16:
    case Encoding::kBf16:
      return {1, 2, 8, kParts, 16};
    case Encoding::kFp8:
      return {1, 1, 4, kParts, 4, {Scaling::kTiles, 128}};
    case Encoding::kInt4:
      return {2, 1, 8, kParts, 4, {Scaling::kStrips, 32, ScaleType::kBf16}};
    case Encoding::kMxfp4:
      return {2, 1, 8, kGroups, 16, {Scaling::kStrips, 32, ScaleType::kE8m0}};
    case Encoding::kNvfp4:
      return {2, 1, 8, kGroups, 16, {Scaling::kStrips, 16, ScaleType::kE4m3}};
    case Encoding::kW4A8:
      return {8, 4, 8, kGroups, 16, {Scaling::kRows}};
    case Encoding::kCubic2:
      return cubic(kGroups, 8);
    case Encoding::kCubic3:
      return cubic(kGroups, 4);
    case Encoding::kCubic4:
      return cubic(kGroups, 16);
    case Encoding::kCubic1:
    case Encoding::kCubic5:
    case Encoding::kCubic6:
    case Encoding::kCubic7:
    case Encoding::kCubic8:
      return cubic(kUntuned, 4);
    case Encoding::kQ4_0:
    case Encoding::kIq4Nl:
      return {32, 18, 4, kParts};
    case Encoding::kQ4_1:
      return {32, 20, 4, kParts};
    case Encoding::kQ5_0:
      return {32, 22, 4, kParts};
    case Encoding::kQ5_1:
      return {32, 24, 4, kParts};
    case Encoding::kQ8_0:
      return {32, 34, 4, kParts};
    case Encoding::kMxfp4Blocks:
      return {32, 17, 4, kParts};
    case Encoding::kNvfp4Blocks:
      return {64, 36, 8};
    case Encoding::kQ1_0:
      return {128, 18, 8};
    case Encoding::kQ2_0:
      return {64, 18, 8};
    case Encoding::kQ2K:
      return {256, 84, 4, kParts};
    case Encoding::kQ3K:
      return {256, 112, 4, kParts};
    case Encoding::kQ4K:
      return {256, 144, 4, kParts};
    case Encoding::kQ5K:
      return {256, 176, 4, kParts};
    case Encoding::kQ6K:
      return {256, 212, 4, kParts};
    case Encoding::kIq4Xs:
      return {256, 136, 8, kGroups, 8};
    case Encoding::kTq1_0:
      return {256, 54, 8};
    case Encoding::kTq2_0:
      return {256, 66, 8};
    case Encoding::kIq1S:
      return codebook(50);
    case Encoding::kIq1M:
      return codebook(56);
    case Encoding::kIq2Xxs:
      return codebook(66);
    case Encoding::kIq2Xs:
      return codebook(74);
    case Encoding::kIq2S:
      return codebook(82);
    case Encoding::kIq3Xxs:
      return codebook(98);
    case Encoding::kIq3S:
      return codebook(110);
  }
  return {};
}

// Whether the tensor-core product can read a placed matrix. It can for every published model;
// other encodings and layouts of scales take the plain kernel.
constexpr bool SuitsTensorCores(const Matrix& matrix) {
  const ScaleGrid& grid = matrix.scales;
  const Layout layout = LayoutOf(matrix.encoding);
  const Scaling& scaling = layout.scaling;
  if (!layout.tuned() || (grid.data == nullptr) != (scaling.kind == Scaling::kNone) ||
      (matrix.factor != 1 && matrix.encoding != Encoding::kNvfp4)) {
    return false;
  }
  switch (scaling.kind) {
    case Scaling::kNone:
      break;
    case Scaling::kStrips:
      return grid.type == scaling.type && grid.tile_rows == 1 && grid.tile_cols == scaling.cols;
    case Scaling::kTiles:
      return std::has_single_bit(static_cast<std::uint64_t>(grid.tile_rows)) &&
             std::has_single_bit(static_cast<std::uint64_t>(grid.tile_cols)) &&
             grid.tile_cols >= std::min<Index>(scaling.cols, matrix.cols);
    case Scaling::kRows:
      return grid.tile_rows == 1 && grid.tile_cols >= matrix.cols;
  }
  return true;
}

}  // namespace kimi::cuda
