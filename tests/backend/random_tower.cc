#include "backend/random_tower.h"

#include <algorithm>

namespace kimi::test {

RandomTower::RandomTower(Random& random, const VisionSpec& spec, const TowerStyle& style)
    : random_(random), style_(style) {
  const Index width = spec.width;
  weights_.patches = DrawAffine(width, spec.patch_values());
  const Index entries = spec.table_rows * spec.table_cols;
  weights_.positions =
      MakeMatrix(Encoding::kBf16, entries, width, DrawVector(entries * width, 0).data);
  for (Index block = 0; block < style.blocks; ++block) {
    weights_.blocks.push_back({DrawNorm(width), DrawAffine(3 * spec.attention_width(), width),
                               DrawAffine(width, spec.attention_width()), DrawNorm(width),
                               DrawAffine(spec.mlp_width, width),
                               DrawAffine(width, spec.mlp_width)});
  }
  weights_.final_norm = DrawNorm(width);
  weights_.projector_up = DrawAffine(spec.merged_width(), spec.merged_width());
  weights_.projector_down = DrawAffine(spec.output_width, spec.merged_width());
  if (style.k3) {
    weights_.output_norm = DrawNorm(spec.output_width);
  } else {
    weights_.patch_norm = DrawNorm(width);
  }
}

// Rows repeat, since drawing all of a true-size tower takes longer than running it.
Matrix RandomTower::Draw(Index rows, Index cols) {
  constexpr Index kPeriod = 251;
  const Encoding encoding =
      cols % InfoOf(style_.encoding).block_cols == 0 ? style_.encoding : Encoding::kF16;
  const RandomMatrix drawn(random_, encoding, std::min(rows, kPeriod), cols);
  const Index row_bytes = drawn.view().row_bytes;
  std::uint8_t* data =
      matrices_.emplace_back(style_.misalignment + rows * row_bytes).data() + style_.misalignment;
  for (Index row = 0; row < rows; ++row) {
    std::copy_n(drawn.view().Row(row % kPeriod), row_bytes, data + row * row_bytes);
  }
  return MakeMatrix(encoding, rows, cols, data);
}

Matrix RandomTower::DrawVector(Index size, float centre) {
  std::vector<std::uint16_t>& values = vectors_.emplace_back();
  values.reserve(size);
  for (const float value : RandomFloats(random_, size)) {
    values.push_back(FloatToBf16(centre + value / 2));
  }
  return MakeMatrix(Encoding::kBf16, 1, size, values.data());
}

Affine RandomTower::DrawAffine(Index outputs, Index inputs) {
  return {Draw(outputs, inputs), style_.k3 ? Matrix() : DrawVector(outputs, 0)};
}

Normalizer RandomTower::DrawNorm(Index width) {
  return {DrawVector(width, 1), style_.k3 ? Matrix() : DrawVector(width, 0), 1e-5F, !style_.k3};
}

std::vector<std::uint8_t> RandomPixels(Random& random, const VisionSpec& spec,
                                       const GridShape& grid) {
  std::vector<std::uint8_t> pixels(grid.patches() * spec.patch_values());
  for (std::uint8_t& pixel : pixels) pixel = static_cast<std::uint8_t>(random());
  return pixels;
}

}  // namespace kimi::test
