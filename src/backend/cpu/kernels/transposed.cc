// Products with the transpose of a matrix of any encoding.
// Work:     weights are decoded once, a block at a time. Their rows already have a panel's layout.
//           Float weights times one input go straight from the stream to the sums.
// Numerics: float32 throughout.
#include "backend/cpu/kernels/decoders/decoders.h"
#include "backend/cpu/kernels/entry_points.h"
#include "backend/cpu/kernels/panel_product.h"

namespace kimi::cpu::KIMI_ISA {
namespace {

template <typename Decoder>
void AddRows(const Matrix& weights, const float* x, float* out) {
  std::memset(out, 0, BytesOf<float>(weights.cols));
  for (Index row = 0; row < weights.rows; ++row) {
    const auto add_span = [&](const Decoder& decoder) KIMI_INLINE_LAMBDA {
      const float factor = x[row] * decoder.Scale();
      ForEachPair(decoder, [&](Index col, FloatPair values) KIMI_INLINE_LAMBDA {
        Store(out + col, Load<Floats>(out + col) + values.first * factor);
        Store(out + col + kLanes, Load<Floats>(out + col + kLanes) + values.second * factor);
      });
    };
    ForEachSpan<Decoder>(weights, row, 0, weights.cols, kPrefetchBytes, add_span);
  }
}

void MultiplyBlocks(const TransposedProduct& product) {
  constexpr Index kBlockCols = 512;
  constexpr Index kStride = kBlockCols + 16;
  constexpr Index kMostRows = 64;
  static_assert(BytesOf<float>(kMostRows * kStride) <= kProductScratchBytes);
  const Matrix& weights = product.weights;
  const Inputs& inputs = product.inputs;
  auto* block = static_cast<float*>(product.scratch);
  // Few inputs use a block only once, so it should not leave the first-level cache.
  const Index block_rows = inputs.count <= kPanelTileRows ? 8 : kMostRows;

  for (Index col = 0; col < weights.cols; col += kBlockCols) {
    const Index cols = Min(kBlockCols, weights.cols - col);
    for (Index row = 0; row < weights.rows; row += block_rows) {
      const Index depth = Min(block_rows, weights.rows - row);
      for (Index i = 0; i < depth; ++i) {
        DecodeFloats(weights, row + i, col, cols, block + i * kStride);
      }
      for (Index panel = 0; panel < cols; panel += kPanelCols) {
        MultiplyPanel<FloatArithmetic>({.rows = inputs.count,
                                        .depth = depth,
                                        .a = inputs.Row<float>(0) + row,
                                        .a_stride = inputs.row_bytes / 4,
                                        .a_step = 1,
                                        .b = block + panel,
                                        .b_stride = kStride,
                                        .c = product.out + col + panel,
                                        .c_stride = product.out_stride,
                                        .c_scales = row > 0 ? KeepAll() : nullptr});
      }
    }
  }
}

}  // namespace

void MultiplyTransposed(const TransposedProduct& product) {
  const bool done =
      product.inputs.count == 1 && product.weights.cols % kPanelCols == 0 &&
      FloatDecoders::Visit(product.weights, [&]<typename Decoder>(std::type_identity<Decoder>) {
        AddRows<Decoder>(product.weights, product.inputs.Row<float>(0), product.out);
      });
  if (!done) MultiplyBlocks(product);
}

}  // namespace kimi::cpu::KIMI_ISA
