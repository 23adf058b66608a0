#include "gpu/tower.h"

namespace kimi::gpu_check {

TowerShape K25Tower() {
  return {.spec = {.width = 1152,
                   .heads = 16,
                   .head_dim = 72,
                   .mlp_width = 4304,
                   .output_width = 7168,
                   .patch_size = 14,
                   .mean = {0.5F, 0.4F, 0.6F},  // Unlike the model's, these tell colours apart.
                   .deviation = {0.5F, 0.3F, 0.4F},
                   .table_rows = 64,
                   .table_cols = 64}};
}

TowerShape K3Tower() {
  TowerShape shape = K25Tower();
  shape.spec.width = 1024;
  shape.spec.heads = 12;
  shape.spec.head_dim = 128;
  shape.spec.mlp_width = 4096;
  shape.spec.interpolation = Interpolation::kBilinear;
  shape.biased = false;
  return shape;
}

TowerShape Narrowed(TowerShape shape, Index width, Index heads, Index head_dim, Index mlp_width) {
  shape.spec.width = width;
  shape.spec.heads = heads;
  shape.spec.head_dim = head_dim;
  shape.spec.mlp_width = mlp_width;
  shape.spec.output_width = width + 8;
  shape.spec.table_rows = 5;
  shape.spec.table_cols = 7;
  return shape;
}

HostTower::HostTower(const TowerShape& shape) : shape_(shape) {
  const VisionSpec& spec = shape.spec;
  weights_.patches = DrawAffine(spec.width, spec.patch_values());
  weights_.positions = DrawVectors(spec.table_rows * spec.table_cols, spec.width);
  for (Index block = 0; block < shape.blocks; ++block) {
    weights_.blocks.push_back(
        {DrawNorm(spec.width), DrawAffine(3 * spec.attention_width(), spec.width),
         DrawAffine(spec.width, spec.attention_width()), DrawNorm(spec.width),
         DrawAffine(spec.mlp_width, spec.width), DrawAffine(spec.width, spec.mlp_width)});
  }
  weights_.final_norm = DrawNorm(spec.width);
  if (shape.biased) weights_.patch_norm = DrawNorm(spec.width);
  weights_.projector_up = DrawAffine(spec.merged_width(), spec.merged_width());
  weights_.projector_down = DrawAffine(spec.output_width, spec.merged_width());
  if (!shape.biased) weights_.output_norm = DrawNorm(spec.output_width);
}

VisionWeights HostTower::Place(Rig& rig) const {
  VisionWeights placed = weights_;
  ForEachVisionMatrix(placed, [&](Matrix& matrix) { matrix = rig.Place(matrix); });
  return placed;
}

Matrix HostTower::Draw(Encoding encoding, Index rows, Index cols) {
  return storage_.emplace_back(random_, encoding, rows, cols).view();
}

// Drawn as one column, whose values are near 1, so that they matter beside a product.
Matrix HostTower::DrawVectors(Index rows, Index cols) {
  return MakeMatrix(shape_.vectors, rows, cols, Draw(shape_.vectors, rows * cols, 1).data);
}

Affine HostTower::DrawAffine(Index outputs, Index inputs) {
  const bool fits = inputs % InfoOf(shape_.matrices).block_cols == 0;
  return {Draw(fits ? shape_.matrices : Encoding::kF16, outputs, inputs),
          shape_.biased ? DrawVectors(1, outputs) : Matrix()};
}

Normalizer HostTower::DrawNorm(Index width) {
  return {DrawVectors(1, width), shape_.biased ? DrawVectors(1, width) : Matrix(), 1e-3F,
          shape_.biased};
}

}  // namespace kimi::gpu_check
