#include "backend/rounding.h"

#include <algorithm>
#include <cmath>

namespace kimi::test {
namespace {

void RoundToInt8(std::span<float> block) {
  float largest = 0;
  for (const float value : block) largest = std::max(largest, std::abs(value));
  if (largest == 0) return;
  for (float& value : block) value = std::nearbyint(value * (127 / largest)) * (largest / 127);
}

void RoundToInt16(std::span<float> block) {
  double squares = 0;
  for (const double value : block) squares += value * value;
  if (squares == 0) return;
  const float scale = std::ldexp(1.0F, std::ilogb(std::sqrt(squares * 1.001)) - 14);
  for (float& value : block) value = std::nearbyint(value / scale) * scale;
}

void RoundBlocks(std::span<float> row, std::size_t size, void (*round)(std::span<float>)) {
  for (std::size_t i = 0; i < row.size(); i += size) {
    round(row.subspan(i, std::min(size, row.size() - i)));
  }
}

}  // namespace

Rounding RoundingOf(InstructionSet set, const Matrix& weights, Index inputs) {
  using enum InstructionSet;
  const Index block = InfoOf(weights.encoding).block_cols;
  if (block == 256) return Rounding::kInt8By256;
  if (weights.cols % 32 != 0) return Rounding::kNone;
  if (block == 32 || (weights.encoding == Encoding::kInt4 && weights.scales.tile_cols == 32)) {
    return Rounding::kInt8By32;
  }
  if (set == kAvx512Bf16 && weights.encoding == Encoding::kBf16 && inputs > 4)
    return Rounding::kBf16;
  const bool pairs = set != kGeneric && set != kNeon;
  return pairs && inputs >= 16 && weights.encoding != Encoding::kF32 ? Rounding::kInt16
                                                                     : Rounding::kNone;
}

void Round(Rounding rounding, std::span<float> row) {
  switch (rounding) {
    case Rounding::kNone:
      return;
    case Rounding::kBf16:
      for (float& value : row) value = Bf16ToFloat(FloatToBf16(value));
      return;
    case Rounding::kInt16:
      return RoundBlocks(row, 1024, RoundToInt16);
    case Rounding::kInt8By32:
      return RoundBlocks(row, 32, RoundToInt8);
    case Rounding::kInt8By256:
      return RoundBlocks(row, 256, RoundToInt8);
  }
}

}  // namespace kimi::test
