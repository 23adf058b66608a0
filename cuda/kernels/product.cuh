// How a block of any product kernel finds its rows and their weights.
#pragma once

#include "cuda/kernels/product.h"
#include "cuda/kernels/ptx.cuh"

namespace kimi::cuda {

// Whether a block must wait for the previous kernel to know its tile.
__device__ inline bool AwaitsChoices(const Product& product) {
  return product.choices.experts != nullptr && !product.choices.settled;
}

// Choices may be read before the wait that would refresh L1, so their loads pass it by.
__device__ inline ExpertTile FindTile(const Product& product, int tile) {
  const ExpertChoices& choices = product.choices;
  if (choices.tiles != nullptr) {
    const int* fields = &choices.tiles[tile].expert;
    return {__ldcg(fields), __ldcg(fields + 1), __ldcg(fields + 2)};
  }
  const int first = tile * product.tile_rows;
  const int expert = choices.experts != nullptr ? __ldcg(choices.chosen + first) : 0;
  return {expert, first, expert < 0 ? 0 : min(product.tile_rows, product.rows - first)};
}

// The matrix that a tile meets: the product's first, or with `up` its second.
__device__ inline Matrix MatrixOf(const Product& product, const ExpertTile& tile, bool up) {
  if (product.choices.experts == nullptr) return up ? product.up : product.weights;
  const FfnWeights& expert = product.choices.experts[tile.expert];
  return up ? expert.up : expert.*product.choices.role;
}

// Where one row of a tile starts in x and in out, in elements.
struct RowOffsets {
  Index x;
  Index out;
};

__device__ inline RowOffsets OffsetsOf(const Product& product, const ExpertTile& tile, int i,
                                       int head) {
  const ExpertChoices& choices = product.choices;
  const int row =
      choices.order != nullptr ? __ldcg(choices.order + tile.first + i) : tile.first + i;
  return {row / choices.per_input * product.x.row_stride + head * product.x.head_stride,
          row * product.out.row_stride + head * product.out.head_stride};
}

}  // namespace kimi::cuda
