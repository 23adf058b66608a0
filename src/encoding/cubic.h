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
};

// The tile of a weight, in any format of metadata.
CubicTile CubicTileAt(const Matrix& matrix, Index row, Index col);

// As Decode().
void DecodeCubic(const Matrix& matrix, Index row, Index first_col, std::span<float> out);

// 127 times the level of `code`, among those from 0 to `top`. For up to four bits the inner
// products are exact, so that floats and vectors of them round alike, with or without fused
// multiply-adds.
template <typename T>
__attribute__((always_inline)) constexpr T UnroundedCarrier(int top, int code, T a, T b) {
  const auto c = static_cast<float>(code);
  const auto m = static_cast<float>(top);
  return (a * (m * m - c * c) + (b * (c * m - c * c) + c * c)) * (127 * c / (m * m * m));
}

// The weights of products with 8-bit activations: each level in 127ths, to the nearest. For up to
// two bits that is exact.
void DecodeCarriers(const Matrix& matrix, Index row, Index first_col, std::span<std::int8_t> out);

}  // namespace kimi
