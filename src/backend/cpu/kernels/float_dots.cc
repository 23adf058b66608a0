// Weights of any encoding times many inputs in float32 or int16; see dot_product.h.
#include "backend/cpu/kernels/dot_product.h"
#include "backend/cpu/kernels/entry_points.h"

namespace kimi::cpu::KIMI_ISA {

void MultiplyFloatDots(const Product& product) {
  const Matrix& weights = product.weights;
  const Inputs& inputs = product.inputs;
  const Index whole = weights.cols / kLanes * kLanes;
  MultiplyDots<FloatArithmetic>(
      product, whole,
      [&](Index row, Index col, Index /*count*/, float* buffer) {
        DecodeFloats(weights, row, col, Min(kDotBlockCols, weights.cols - col), buffer);
        return DotOperand{buffer};
      },
      [&](Index i, Index col, Index /*count*/) { return DotOperand{inputs.Row<float>(i) + col}; });

  for (Index row = 0; whole < weights.cols && row < product.rows; ++row) {
    float rest[kLanes];
    Decode(weights, product.first_row + row, whole, {rest, rest + (weights.cols - whole)});
    for (Index i = 0; i < inputs.count; ++i) {
      for (Index col = whole; col < weights.cols; ++col) {
        product.tile[i * kTileCols + row] += rest[col - whole] * inputs.Row<float>(i)[col];
      }
    }
  }
}

void MultiplyInt16Dots(const Product& product) {
  MultiplyDots<Int16Arithmetic>(
      product, product.weights.cols,
      [&](Index row, Index col, Index count, float* buffer) {
        alignas(64) float values[kDotBlockCols];
        DecodeFloats(product.weights, row, col, count, values);
        return DotOperand{buffer, Int16Arithmetic::Pack(values, count, buffer)};
      },
      [&](Index i, Index col, Index count) {
        const auto* block = product.inputs.Row<char>(i) + col / kInt16Cols * kInt16BlockBytes;
        return DotOperand{block, Load<float>(block + 2 * count)};
      });
}

}  // namespace kimi::cpu::KIMI_ISA
