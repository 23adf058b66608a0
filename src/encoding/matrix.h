// Views of weights as they are stored.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "base/numeric.h"

namespace kimi {

enum class Encoding : std::uint8_t {
  kF32,
  kF16,
  kBf16,
  kFp8,   // E4M3 values, times a separate scale.
  kInt4,  // Nibbles offset by 8, the low one first, times a separate scale.
  kQ4_0,  // This and the rest are GGUF's block types, which hold their own scales.
  kQ5_0,
  kQ8_0,
  kQ2K,
  kQ3K,
  kQ4K,
  kQ5K,
  kQ6K,
};

// Whether each value is stored as it is, with no scale.
constexpr bool IsFloat(Encoding encoding) {
  return encoding == Encoding::kF32 || encoding == Encoding::kF16 || encoding == Encoding::kBf16;
}

// The scales of an encoding that stores them apart: one for each tile of the matrix. Tiles at the
// edges may be short.
struct ScaleGrid {
  const std::uint8_t* data = nullptr;  // Null if the encoding has none.
  Encoding encoding = Encoding::kF32;  // kF32, kF16 or kBf16.
  Index row_bytes = 0;                 // From one row of scales to the next.
  Index tile_rows = 1;
  Index tile_cols = 1;
  Index first_row = 0;  // How far into its tile row 0 of the matrix lies.

  // The scales of row `row` of the matrix.
  constexpr const std::uint8_t* Row(Index row) const {
    return data + (tile_rows == 1 ? row : (first_row + row) / tile_rows) * row_bytes;
  }

  bool operator==(const ScaleGrid&) const = default;
};

// A row-major matrix W of `rows` outputs by `cols` inputs. Owns nothing, and promises no alignment.
// A vector is a matrix of one row.
struct Matrix {
  Encoding encoding = Encoding::kF32;
  Index rows = 0;
  Index cols = 0;  // A multiple of the encoding's block.
  const std::uint8_t* data = nullptr;
  Index row_bytes = 0;  // From one row to the next. Only a backend's placed copy has padding.
  ScaleGrid scales;

  constexpr bool empty() const { return rows == 0; }
  constexpr const std::uint8_t* Row(Index row) const { return data + row * row_bytes; }

  // The view of `count` rows from `first`.
  Matrix Rows(Index first, Index count) const;

  // The bytes that the view covers.
  std::span<const std::uint8_t> Payload() const;
  std::span<const std::uint8_t> ScaleBytes() const;
  Index StoredBytes() const { return std::ssize(Payload()) + std::ssize(ScaleBytes()); }

  bool operator==(const Matrix&) const = default;
};

struct EncodingInfo {
  std::string_view name;  // As users know it: "BF16", "FP8", "INT4", "Q4_K".
  Index block_cols;       // A row is made of blocks of this many values,
  Index block_bytes;      // each stored in this many bytes.
};

const EncodingInfo& InfoOf(Encoding encoding);

// A view of `rows` by `cols` values at `data`, as yet without separate scales.
Matrix MakeMatrix(Encoding encoding, Index rows, Index cols, const void* data);

// Decodes `out.size()` values of one row, from column `first_col`. Both are multiples of the
// encoding's block. Plain scalar code: this is the definition that kernels are tested against.
void Decode(const Matrix& matrix, Index row, Index first_col, std::span<float> out);

}  // namespace kimi
