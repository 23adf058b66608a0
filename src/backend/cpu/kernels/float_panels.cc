// Weights of any encoding times many float inputs, and products with a matrix's transpose.
// Work:     weights are decoded once, a block at a time, for the tiled product of float_tile.h. For
//           a transposed product their rows already have the layout of a panel.
// Numerics: float32 throughout.
#include "backend/cpu/kernels/entry_points.h"
#include "backend/cpu/kernels/float_tile.h"

namespace kimi::cpu::KIMI_ISA {

void MultiplyFloatPanels(const Product& product) {
  MultiplyWordPanels<FloatMac>(product, product.weights.cols,
                               [&](Index row, Index first_col, Index count, float* out) {
                                 DecodeFloats(product.weights, row, first_col, count, out);
                               });
}

void MultiplyTransposed(const TransposedProduct& product) {
  constexpr Index kBlockCols = 512;
  constexpr Index kStride = kBlockCols + 16;
  constexpr Index kMostRows = 64;
  static_assert(BytesOf<float>(kMostRows * kStride) <= kProductScratchBytes);
  const Matrix& weights = product.weights;
  const Inputs& inputs = product.inputs;
  auto* block = static_cast<float*>(product.scratch);
  // Few inputs use a block only once, so it should not leave the first-level cache.
  const Index block_rows = inputs.count <= kFloatTileRows ? 8 : kMostRows;

  for (Index col = 0; col < weights.cols; col += kBlockCols) {
    const Index cols = Min(kBlockCols, weights.cols - col);
    for (Index row = 0; row < weights.rows; row += block_rows) {
      const Index depth = Min(block_rows, weights.rows - row);
      for (Index i = 0; i < depth; ++i)
        DecodeFloats(weights, row + i, col, cols, block + i * kStride);
      for (Index panel = 0; panel < cols; panel += kPanelCols) {
        MultiplyPanel<FloatMac>(inputs.count, [&](Index i) { return inputs.Row<float>(i) + row; },
                                {depth, 1, block + panel, kStride, product.out + col + panel,
                                 product.out_stride, row > 0});
      }
    }
  }
}

}  // namespace kimi::cpu::KIMI_ISA
