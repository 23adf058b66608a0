#include "support/random_matrix.h"

#include <bit>
#include <cmath>
#include <cstring>

namespace kimi::test {
namespace {

float Uniform(Random& random) { return static_cast<float>(random() >> 40) * 0x1p-23F - 1; }

// Rounds toward zero; `value` is small.
std::uint16_t ToF16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const float magnitude = std::abs(value);
  const std::uint32_t rest = magnitude < 0x1p-14F ? static_cast<std::uint32_t>(magnitude * 0x1p24F)
                                                  : ((bits & 0x7FFFFFFF) >> 13) - (112 << 10);
  return static_cast<std::uint16_t>((bits >> 16 & 0x8000) | rest);
}

void Put(std::uint8_t* address, Encoding type, float value) {
  const std::uint16_t half = type == Encoding::kF16 ? ToF16(value) : FloatToBf16(value);
  type == Encoding::kF32 ? std::memcpy(address, &value, 4) : std::memcpy(address, &half, 2);
}

// Where a block keeps its floats, and the rough size of the integers that they multiply.
struct BlockFloats {
  Encoding type;
  std::vector<Index> offsets;
  float codes;
};

BlockFloats FloatsOf(Encoding encoding) {
  switch (encoding) {
    case Encoding::kFp8:
      return {Encoding::kF32, {}, 100};
    case Encoding::kInt4:
      return {Encoding::kBf16, {}, 5};
    case Encoding::kQ4_0:
      return {Encoding::kF16, {0}, 5};
    case Encoding::kQ5_0:
      return {Encoding::kF16, {0}, 9};
    case Encoding::kQ8_0:
      return {Encoding::kF16, {0}, 74};
    case Encoding::kQ2K:
      return {Encoding::kF16, {80, 82}, 18};
    case Encoding::kQ3K:
      return {Encoding::kF16, {108}, 43};
    case Encoding::kQ4K:
      return {Encoding::kF16, {0, 2}, 320};
    case Encoding::kQ5K:
      return {Encoding::kF16, {0, 2}, 660};
    case Encoding::kQ6K:
      return {Encoding::kF16, {208}, 1370};
    default:
      return {encoding, {0}, 1};
  }
}

}  // namespace

std::vector<float> RandomFloats(Random& random, Index count) {
  std::vector<float> values(count);
  for (float& value : values) value = Uniform(random);
  return values;
}

RandomMatrix::RandomMatrix(Random& random, Encoding encoding, Index rows, Index cols,
                           Index misalignment)
    : view_(MakeMatrix(encoding, rows, cols, nullptr)) {
  const Index bytes = rows * view_.row_bytes;
  payload_.resize(misalignment + bytes);
  view_.data = payload_.data() + misalignment;
  for (Index i = 0; i < bytes; i += 8) {
    const std::uint64_t word = random();
    std::memcpy(data() + i, &word, std::min<Index>(8, bytes - i));
  }

  const BlockFloats floats = FloatsOf(encoding);
  const float size = 2 / (floats.codes * std::sqrt(static_cast<float>(cols)));
  for (const Index offset : floats.offsets) {
    for (Index block = 0; block < bytes; block += InfoOf(encoding).block_bytes) {
      Put(data() + block + offset, floats.type, Uniform(random) * size);
    }
  }
  if (!floats.offsets.empty()) return;

  const bool fp8 = encoding == Encoding::kFp8;
  for (Index i = 0; fp8 && i < bytes; ++i) {
    if ((data()[i] & 0x7F) == 0x7F) --data()[i];  // NaN.
  }
  const Index scale_bytes = InfoOf(floats.type).block_bytes;
  ScaleGrid& grid = view_.scales;
  grid = {.encoding = floats.type, .tile_rows = fp8 ? 128 : 1, .tile_cols = fp8 ? 128 : 32};
  grid.row_bytes = CeilDiv(cols, grid.tile_cols) * scale_bytes;
  scales_.resize(misalignment + CeilDiv(rows, grid.tile_rows) * grid.row_bytes);
  grid.data = scales_.data() + misalignment;
  for (Index i = misalignment; i < std::ssize(scales_); i += scale_bytes) {
    Put(&scales_[i], floats.type, Uniform(random) * size);
  }
}

}  // namespace kimi::test
