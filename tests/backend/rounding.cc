#include "backend/rounding.h"

#include <algorithm>
#include <cmath>

#include "support/random_matrix.h"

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

Rounding Int8RoundingOf(const Matrix& weights) {
  using enum Encoding;
  const ScaleGrid& grid = weights.scales;
  const auto among = [&](std::initializer_list<Encoding> list) {
    return std::ranges::find(list, weights.encoding) != list.end();
  };
  if (CubicBits(weights.encoding) > 0) {
    if (IsPublished(weights.encoding) && grid.type == ScaleType::kF32 && grid.tile_rows == 1 &&
        (grid.tile_cols == 256 || grid.tile_cols == 512) && weights.cols % 256 == 0) {
      return Rounding::kInt8By256;
    }
    return grid.tile_cols % 32 == 0 ? Rounding::kInt8By32 : Rounding::kNone;
  }
  if (among({kNvfp4, kQ2K, kQ3K, kQ4K, kQ5K, kQ6K, kIq1S, kIq1M, kIq2Xs, kIq2S})) {
    return Rounding::kInt8By256;
  }
  const bool floats = among({kF32, kF16, kBf16, kFp8}) || !IsPublished(weights.encoding) ||
                      (weights.encoding == kInt4 && grid.tile_cols != 32);
  return floats ? Rounding::kNone : Rounding::kInt8By32;
}

}  // namespace

Rounding RoundingOf(InstructionSet set, const Matrix& weights, Index inputs) {
  using enum InstructionSet;
  if (weights.cols % 32 != 0) return Rounding::kNone;
  if (const Rounding rounding = Int8RoundingOf(weights); rounding != Rounding::kNone) {
    return rounding;
  }
  const ScaleGrid& grid = weights.scales;
  const bool widens = weights.encoding == Encoding::kFp8 && inputs <= 4 &&
                      weights.cols % 128 == 0 && grid.type != ScaleType::kF16 &&
                      (grid.tile_cols == 128 || grid.tile_cols >= weights.cols);
  if (set == kAvx512Bf16 && (weights.encoding == Encoding::kBf16 || widens)) return Rounding::kBf16;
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
