#include "encoding/q8_0.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace kimi {
namespace {

constexpr int kBlockCols = 32;
constexpr std::uint16_t kInfinity = 0x7C00;

struct Block {
  std::uint16_t scale;
  std::array<std::int8_t, kBlockCols> codes;
};

// The bits of the least binary16 that is not below `value`, which is not negative.
std::uint16_t CeilToF16(float value) {
  if (!(value <= 65504)) return kInfinity;
  if (value < 0x1p-14F) return static_cast<std::uint16_t>(std::ceil(value * 0x1p24F));
  return static_cast<std::uint16_t>(((std::bit_cast<std::uint32_t>(value) + 0x1FFF) >> 13) -
                                    (112 << 10));
}

// The loops are plain enough to be vectorised.
template <auto kWiden>
Block RoundBlock(const std::uint8_t* stored) {
  const auto bits = LoadUnaligned<std::array<std::uint16_t, kBlockCols>>(stored);
  // As integers, magnitudes keep their order and NaN is the largest.
  std::int16_t largest = 0;
  for (const std::uint16_t value : bits) {
    largest = std::max(largest, static_cast<std::int16_t>(value & 0x7FFF));
  }
  Block block{CeilToF16(kWiden(largest) / 127)};
  if (block.scale == 0 || block.scale == kInfinity) return block;

  const float inverse = 1 / F16ToFloat(block.scale);
  for (int i = 0; i < kBlockCols; ++i) {
    // The low bits of this sum are the rounded quotient.
    const float shifted = kWiden(bits[i]) * inverse + 0x1.8p23F;
    block.codes[i] = static_cast<std::int8_t>(std::bit_cast<std::uint32_t>(shifted));
  }
  return block;
}

template <auto kWiden>
void RoundRows(const Matrix& matrix, std::uint8_t* out) {
  for (Index row = 0; row < matrix.rows; ++row) {
    for (Index col = 0; col < matrix.cols; col += kBlockCols, out += sizeof(Block)) {
      const Block block = RoundBlock<kWiden>(matrix.Row(row) + BytesOf<std::uint16_t>(col));
      std::memcpy(out, &block, sizeof block);
    }
  }
}

}  // namespace

bool CanRoundToQ8_0(const Matrix& matrix) {
  return (matrix.encoding == Encoding::kF16 || matrix.encoding == Encoding::kBf16) &&
         matrix.cols % kBlockCols == 0;
}

void RoundToQ8_0(const Matrix& matrix, std::uint8_t* out) {
  if (matrix.encoding == Encoding::kF16) return RoundRows<F16ToFloat>(matrix, out);
  RoundRows<Bf16ToFloat>(matrix, out);
}

}  // namespace kimi
