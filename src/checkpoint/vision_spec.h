// MoonViT and its projector, whatever file they came from.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "checkpoint/media_settings.h"
#include "encoding/matrix.h"

namespace kimi {

inline constexpr Index kMostVisionHeadDim = 128;

// How the table of positions is resampled to a grid.
enum class Interpolation : std::uint8_t { kBicubic, kBilinear };

struct VisionSpec {
  Index width = 0;  // Even.
  Index heads = 0;
  Index head_dim = 0;  // A multiple of 4, up to kMostVisionHeadDim.
  Index mlp_width = 0;
  Index output_width = 0;

  Index patch_size = 0;
  std::array<float, 3> mean{};  // Of each colour, on a scale of 0 to 1.
  std::array<float, 3> deviation{};

  Index table_rows = 0;
  Index table_cols = 0;
  Interpolation interpolation = Interpolation::kBicubic;

  // Whether a head's rotated pairs turn by a patch's column and by its row in turn. If not, those
  // of the first half turn by the column.
  bool axes_alternate = true;

  constexpr Index patch_values() const { return 3 * patch_size * patch_size; }
  constexpr Index attention_width() const { return heads * head_dim; }
  constexpr Index merged_width() const { return kMergedPatches * width; }
};

// weight * x + bias. The bias may be empty.
struct Affine {
  Matrix weight;
  Matrix bias;
};

// gain . (x - m) / sqrt(mean((x - m)^2) + epsilon) + bias, where m is the mean if it `centres`, and
// otherwise 0. The bias may be empty. With an empty gain, it is no norm at all.
struct Normalizer {
  Matrix gain;
  Matrix bias;
  float epsilon = 0;
  bool centres = false;
};

struct VisionBlock {
  Normalizer attention_norm;
  Affine qkv;  // Its outputs are [3, heads, head_dim].
  Affine attention_output;
  Normalizer mlp_norm;
  Affine up;
  Affine down;
};

// Vectors and the table are F32, F16 or BF16. So are the other matrices, or else in a GGUF's
// blocks.
struct VisionWeights {
  Affine patches;    // Its inputs are [colour, row, column].
  Matrix positions;  // [table_rows * table_cols, width]
  std::vector<VisionBlock> blocks;
  Normalizer final_norm;

  Normalizer patch_norm;  // K2.5's projector has this one,
  Affine projector_up;
  Affine projector_down;
  Normalizer output_norm;  // and K3's this.
};

// Calls `visit` with each matrix that is not empty.
template <typename Weights, typename Visit>
void ForEachVisionMatrix(Weights& weights, const Visit& visit) {
  const auto each = [&](auto&... matrices) {
    ((matrices.empty() ? void() : visit(matrices)), ...);
  };
  const auto affines = [&](auto&... all) { (each(all.weight, all.bias), ...); };
  const auto norms = [&](auto&... all) { (each(all.gain, all.bias), ...); };
  each(weights.positions);
  affines(weights.patches, weights.projector_up, weights.projector_down);
  norms(weights.final_norm, weights.patch_norm, weights.output_norm);
  for (auto& block : weights.blocks) {
    norms(block.attention_norm, block.mlp_norm);
    affines(block.qkv, block.attention_output, block.up, block.down);
  }
}

}  // namespace kimi
