// The scales of encodings that store them apart from their codes.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/numeric.h"

namespace kimi {

enum class ScaleType : std::uint8_t {
  kF32,
  kF16,
  kBf16,
  kE8m0,  // 2^(byte - 127); 255 is NaN.
  kE4m3,
  kI8,
  kE5m9,  // The low 14 bits are a binary16 without its sign and its last bit.
};

constexpr Index ScaleBytesOf(ScaleType type) {
  if (type == ScaleType::kF32) return 4;
  return type == ScaleType::kF16 || type == ScaleType::kBf16 || type == ScaleType::kE5m9 ? 2 : 1;
}

std::string_view NameOf(ScaleType type);
float ReadScale(ScaleType type, const std::uint8_t* address);

// One scale for each tile of a matrix. Tiles at the edges may be short.
struct ScaleGrid {
  const std::uint8_t* data = nullptr;  // Null if the encoding has none.
  ScaleType type = ScaleType::kF32;
  Index row_bytes = 0;  // From one row of scales to the next.
  Index tile_rows = 1;
  Index tile_cols = 1;
  Index first_row = 0;  // How far into its tile row 0 of the matrix lies.

  // Which row of scales belongs to row `row` of the matrix, and where that is.
  constexpr Index TileRow(Index row) const {
    return tile_rows == 1 ? row : (first_row + row) / tile_rows;
  }
  constexpr const std::uint8_t* Row(Index row) const { return data + TileRow(row) * row_bytes; }

  bool operator==(const ScaleGrid&) const = default;
};

// The curve (a, b) of each tile of a Cubic matrix. The type of its scales says how they are stored:
//
//   kF32   `a` and `b` have a binary16 for each tile.
//   kI8    `a` has a byte for each tile, with two signed nibbles: a = 1 + low * a_step and
//          b = high * b_step, both rounded to binary16.
//   kE5m9  `a` and `b` have four binary16s each, of which the top two bits of a scale choose one.
struct CurveGrid {
  const std::uint8_t* a = nullptr;
  const std::uint8_t* b = nullptr;
  Index row_bytes = 0;  // From one row of tiles to the next, in both. 0 with kE5m9.
  float a_step = 0;
  float b_step = 0;

  bool operator==(const CurveGrid&) const = default;
};

}  // namespace kimi
