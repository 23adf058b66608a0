// Cubic: codes of 1 to 8 bits, whose levels a curve bends. Each tile has a scale and a curve.
//
// A row is a little-endian stream of bits, padded to a byte. One bit means +1 or, if clear, -1.
// Wider codes are two's complement, but the most negative one means 0.
#pragma once

#include <cstdint>
#include <span>

#include "encoding/matrix.h"

namespace kimi {

struct CubicTile {
  float scale;  // The largest level, with the matrix's factor.
  float a;      // Both are binary16 values.
  float b;

  // What a stored code stands for, from -1 to 1.
  float Level(int bits, int raw) const;
};

// The tile of a weight, in any format of metadata.
CubicTile CubicTileAt(const Matrix& matrix, Index row, Index col);

// As Decode().
void DecodeCubic(const Matrix& matrix, Index row, Index first_col, std::span<float> out);

// The weights of products with 8-bit activations: each level in 127ths, to the nearest. For up to
// two bits that is exact.
void DecodeCarriers(const Matrix& matrix, Index row, Index first_col, std::span<std::int8_t> out);

}  // namespace kimi
