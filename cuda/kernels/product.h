// Products of weights with rows of activations. One description serves dense layers, the heads of
// attention and routed experts, and every kernel.
#pragma once

#include <cstdint>

#include "cuda/activations.h"
#include "cuda/kernels/norm.h"
#include "cuda/stream.h"
#include "encoding/weights.h"

namespace kimi::cuda {

using FfnMember = Matrix FfnWeights::*;

// `count` choices of one expert, from `first` in the sorted order.
struct alignas(16) ExpertTile {
  std::int32_t expert;
  std::int32_t first;
  std::int32_t count;  // 0 in the tiles that are left over.
};

// Which expert's matrices each row of a product meets. The product's rows are then choices.
struct ExpertChoices {
  const FfnWeights* experts = nullptr;  // In GPU memory. Null in a dense product.
  FfnMember role = nullptr;
  int per_input = 1;                     // Choice i reads row i / per_input of x.
  const std::int32_t* chosen = nullptr;  // The expert of each choice, or kNoExpert.

  // The choices sorted by expert, and cut into tiles. If null, each choice is a tile.
  const std::int32_t* order = nullptr;
  const ExpertTile* tiles = nullptr;
  int max_tiles = 0;

  bool settled = false;  // Whether they were written before the previous kernel started.
};

// out[row, head] = W[head] * x[row, head], where W[head] is `outputs` rows of `weights`, from
// first_row + head * head_stride. If `gated`, out = act(W * x, up * x).
struct Product {
  // Of experts, only the encoding and the columns count. On tensor cores, experts of another
  // encoding are skipped.
  Matrix weights;
  Matrix up;  // Of the same shape and encoding.
  bool gated = false;
  Activation activation;
  int outputs = 0;
  int heads = 1;
  int first_row = 0;
  int head_stride = 0;
  ExpertChoices choices;

  Activations x;
  int rows = 0;
  int tile_rows = 8;  // The most rows that a block takes.
  Activations out;
  bool accumulate = false;

  constexpr int cols() const { return static_cast<int>(weights.cols); }
  constexpr int tiles() const {
    return choices.tiles != nullptr ? choices.max_tiles : (rows + tile_rows - 1) / tile_rows;
  }
};

// In float32, for any weights and activations. With `round`, both are first rounded to bf16, as on
// tensor cores.
void LaunchPlainProduct(Stream& stream, const Product& product, bool round);

// Likewise out[row, head] = transpose(W[head]) * x[row, head], for dense weights with no gate.
void LaunchTransposedProduct(Stream& stream, const Product& product, bool round);

// For dense weights of one head that suit it, which are read anew for each row. x is rounded
// to bf16. A norm needs `arrivals`, a counter for each row that holds 0.
bool SuitsGemv(const Matrix& weights);
void LaunchGemv(Stream& stream, const Product& product, const Norm& norm, unsigned* arrivals);

// Whether LaunchTensorProduct() takes x in float32, and can apply a norm to it.
bool TakesFloats(Index tile_rows, Index cols);

// The most rows of a tile on tensor cores: a multiple of 8.
int MaxTileRows(Encoding encoding);

// On tensor cores, for weights that suit them. A norm needs a dense product of one head and one
// tile, and `arrivals` as above.
void LaunchTensorProduct(Stream& stream, const Product& product, const Norm& norm = {},
                         unsigned* arrivals = nullptr);

}  // namespace kimi::cuda
