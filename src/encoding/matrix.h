// Views of weights as they are stored.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/numeric.h"
#include "encoding/scales.h"

namespace kimi {

enum class Encoding : std::uint8_t {
  kF32,
  kF16,
  kBf16,

  // These have separate scales. Of two nibbles, the low one comes first.
  kFp8,     // E4M3 values.
  kInt4,    // Nibbles offset by 8.
  kMxfp4,   // E2M1 nibbles, with an E8M0 scale for every 32.
  kNvfp4,   // E2M1 nibbles, with an E4M3 scale for every 16.
  kW4A8,    // Signed nibbles, the even columns of each eight first, with an F32 scale for each row.
  kCubic1,  // By their bits; see cubic.h.
  kCubic2,
  kCubic3,
  kCubic4,
  kCubic5,
  kCubic6,
  kCubic7,
  kCubic8,

  // GGUF's block types, which hold their own scales.
  kQ4_0,
  kQ4_1,
  kQ5_0,
  kQ5_1,
  kQ8_0,
  kIq4Nl,
  kMxfp4Blocks,
  kNvfp4Blocks,
  kQ1_0,
  kQ2_0,
  kQ2K,
  kQ3K,
  kQ4K,
  kQ5K,
  kQ6K,
  kIq4Xs,
  kTq1_0,
  kTq2_0,
  kIq1S,
  kIq1M,
  kIq2Xxs,
  kIq2Xs,
  kIq2S,
  kIq3Xxs,
  kIq3S,
};
inline constexpr int kEncodingCount = static_cast<int>(Encoding::kIq3S) + 1;

// Whether each value is stored as it is, with no scale.
constexpr bool IsFloat(Encoding encoding) {
  return encoding == Encoding::kF32 || encoding == Encoding::kF16 || encoding == Encoding::kBf16;
}

constexpr Encoding CubicEncoding(int bits) {
  return static_cast<Encoding>(static_cast<int>(Encoding::kCubic1) + bits - 1);
}

// 0 for the other encodings.
constexpr int CubicBits(Encoding encoding) {
  const int bits = static_cast<int>(encoding) - static_cast<int>(Encoding::kCubic1) + 1;
  return bits >= 1 && bits <= 8 ? bits : 0;
}

// A row-major matrix W of `rows` outputs by `cols` inputs. Owns nothing, and promises no alignment.
// A vector is a matrix of one row.
struct Matrix {
  Encoding encoding = Encoding::kF32;
  // The second-level scale of both NVFP4s, W4A8, and Cubic with I8 scales; 1 in all else. A value
  // is multiplied by the float32 product of its separate scale and this.
  float factor = 1;
  Index rows = 0;
  Index cols = 0;  // A multiple of the encoding's block, except in Cubic.
  const std::uint8_t* data = nullptr;
  Index row_bytes = 0;  // From one row to the next. Only a backend's placed copy has padding.
  ScaleGrid scales;
  CurveGrid curves;

  constexpr bool empty() const { return rows == 0; }
  constexpr const std::uint8_t* Row(Index row) const { return data + row * row_bytes; }

  // The view of `count` rows from `first`.
  Matrix Rows(Index first, Index count) const;

  // The bytes that the view covers: its codes, its scales, and the two parts of its curves.
  std::array<std::span<const std::uint8_t>, 4> Storage() const;
  Index StoredBytes() const;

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

// Decodes `out.size()` values of one row, from column `first_col`. Except in Cubic, both are
// multiples of the encoding's block. Plain scalar code: this is the definition that kernels are
// tested against.
void Decode(const Matrix& matrix, Index row, Index first_col, std::span<float> out);

}  // namespace kimi
