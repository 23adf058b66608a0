#include "support/random_matrix.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <map>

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

// Writes a random value of up to about `size`. E4M3 and I8 ones are up to about 100 instead.
void Draw(Random& random, ScaleType type, float size, std::uint8_t* address) {
  const float value = Uniform(random) * size;
  const auto put = [&](auto bits) { std::memcpy(address, &bits, sizeof(bits)); };
  switch (type) {
    case ScaleType::kF32:
      return put(value);
    case ScaleType::kF16:
      return put(ToF16(value));
    case ScaleType::kBf16:
      return put(FloatToBf16(value));
    case ScaleType::kE8m0:
      return put(static_cast<std::uint8_t>(std::bit_cast<std::uint32_t>(value) >> 23));
    case ScaleType::kE4m3:
      return put(static_cast<std::uint8_t>(random() % 0x78));
    case ScaleType::kI8:
      return put(static_cast<std::uint8_t>(random()));
    case ScaleType::kE5m9:
      return put(static_cast<std::uint16_t>(ToF16(std::abs(value)) >> 1 | random() << 14));
  }
}

// Where an encoding keeps its scales, and the rough size of what they multiply.
struct Recipe {
  float codes;
  std::vector<Index> offsets = {0};  // In a block. None if the scales are separate.
  ScaleType type = ScaleType::kF16;
  Index tile_rows = 1;
  Index tile_cols = 0;
};

Recipe RecipeFor(Encoding encoding, Index cols) {
  using enum Encoding;
  if (const int bits = CubicBits(encoding)) {
    return {0.6F, {}, ScaleType::kF32, 1, bits == 3 ? 256 : 512};
  }
  const std::map<Encoding, Recipe> recipes = {{kF32, {1, {0}, ScaleType::kF32}},
                                              {kF16, {1}},
                                              {kBf16, {1, {0}, ScaleType::kBf16}},
                                              {kFp8, {100, {}, ScaleType::kF32, 128, 128}},
                                              {kInt4, {5, {}, ScaleType::kBf16, 1, 32}},
                                              {kMxfp4, {2, {}, ScaleType::kE8m0, 1, 32}},
                                              {kNvfp4, {3, {}, ScaleType::kE4m3, 1, 16}},
                                              {kW4A8, {5, {}, ScaleType::kF32, 1, cols}},
                                              {kQ4_0, {5}},
                                              {kQ4_1, {9, {0, 2}}},
                                              {kQ5_0, {9}},
                                              {kQ5_1, {18, {0, 2}}},
                                              {kQ8_0, {74}},
                                              {kIq4Nl, {67}},
                                              {kMxfp4Blocks, {2, {0}, ScaleType::kE8m0}},
                                              {kNvfp4Blocks, {3, {0, 1, 2, 3}, ScaleType::kE4m3}},
                                              {kQ1_0, {1}},
                                              {kQ2_0, {1}},
                                              {kQ2K, {18, {80, 82}}},
                                              {kQ3K, {43, {108}}},
                                              {kQ4K, {320, {0, 2}}},
                                              {kQ5K, {660, {0, 2}}},
                                              {kQ6K, {1370, {208}}},
                                              {kIq4Xs, {1240}},
                                              {kTq1_0, {1, {52}}},
                                              {kTq2_0, {1, {64}}},
                                              {kIq1S, {7}},
                                              {kIq1M, {7, {54}}},
                                              {kIq2Xxs, {50}},
                                              {kIq2Xs, {50}},
                                              {kIq2S, {50}},
                                              {kIq3Xxs, {140}},
                                              {kIq3S, {130}}};
  return recipes.at(encoding);
}

// Moves the binary16 at the end of an IQ1_M block to the top nibbles of its last four halves.
void ScatterIq1MUnit(Random& random, std::uint8_t* block) {
  const auto unit = LoadUnaligned<std::uint16_t>(block + 54);
  for (int i = 0; i < 4; ++i) {
    const auto half = static_cast<std::uint16_t>((random() & 0xFFF) | unit >> 4 * i << 12);
    std::memcpy(&block[48 + 2 * i], &half, 2);
  }
}

}  // namespace

std::vector<float> RandomFloats(Random& random, Index count) {
  std::vector<float> values(count);
  for (float& value : values) value = Uniform(random);
  return values;
}

RandomMatrix::RandomMatrix(Random& random, Encoding encoding, Index rows, Index cols,
                           Index misalignment, const std::optional<ScaleLayout>& layout)
    : misalignment_(misalignment), view_(MakeMatrix(encoding, rows, cols, nullptr)) {
  const Index bytes = rows * view_.row_bytes;
  view_.data = Allocate(random, bytes);
  for (Index i = 0; encoding == Encoding::kFp8 && i < bytes; ++i) {
    if ((data()[i] & 0x7F) == 0x7F) --data()[i];  // NaN.
  }

  const Recipe recipe = RecipeFor(encoding, cols);
  const float size = 2 / (recipe.codes * std::sqrt(static_cast<float>(cols)));
  const ScaleLayout used =
      layout.value_or(ScaleLayout{recipe.type, recipe.tile_rows, recipe.tile_cols});
  if (used.type == ScaleType::kE4m3 || used.type == ScaleType::kI8) view_.factor = size / 100;
  if (encoding == Encoding::kW4A8) view_.factor = 0.7F;
  if (recipe.offsets.empty()) {
    DrawScales(random, used, size);
    return;
  }
  for (Index block = 0; block < bytes; block += InfoOf(encoding).block_bytes) {
    for (const Index offset : recipe.offsets) {
      Draw(random, recipe.type, size, data() + block + offset);
    }
    if (encoding == Encoding::kIq1M) ScatterIq1MUnit(random, data() + block);
  }
}

std::uint8_t* RandomMatrix::Allocate(Random& random, Index bytes) {
  std::uint8_t* start = storage_.emplace_back(misalignment_ + bytes).data() + misalignment_;
  for (Index i = 0; i < bytes; i += 8) {
    const std::uint64_t word = random();
    std::memcpy(start + i, &word, std::min<Index>(8, bytes - i));
  }
  return start;
}

void RandomMatrix::DrawScales(Random& random, const ScaleLayout& layout, float size) {
  const Index tile_rows = CeilDiv(layout.first_row + view_.rows, layout.tile_rows);
  const Index tiles = CeilDiv(view_.cols, layout.tile_cols);
  const Index each = ScaleBytesOf(layout.type);
  std::uint8_t* scales = Allocate(random, tile_rows * tiles * each);
  for (Index i = 0; i < tile_rows * tiles; ++i) Draw(random, layout.type, size, scales + i * each);
  view_.scales = {scales,           layout.type,      tiles * each,
                  layout.tile_rows, layout.tile_cols, layout.first_row};
  if (CubicBits(view_.encoding) > 0) DrawCurves(random, tile_rows, tiles);
}

// Not all of these rise, and some pass 1, as the format allows.
void RandomMatrix::DrawCurves(Random& random, Index tile_rows, Index tiles) {
  if (view_.scales.type == ScaleType::kI8) {
    view_.curves = {Allocate(random, tile_rows * tiles), nullptr, tiles, 0.07F, 0.11F};
    return;
  }
  const bool shared = view_.scales.type == ScaleType::kE5m9;
  const auto draw = [&](float middle) {
    const Index count = shared ? 4 : tile_rows * tiles;
    std::uint8_t* halves = Allocate(random, 2 * count);
    for (Index i = 0; i < count; ++i) {
      const std::uint16_t half = ToF16(middle + 0.75F * Uniform(random));
      std::memcpy(halves + 2 * i, &half, 2);
    }
    return halves;
  };
  view_.curves = {draw(0.9F), draw(0), shared ? 0 : 2 * tiles};
}

}  // namespace kimi::test
