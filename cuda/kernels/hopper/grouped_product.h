// The routed experts' products for many rows, on sm_90a.
#pragma once

#include <algorithm>
#include <array>

#include "cuda/kernels/product.h"

namespace kimi::cuda::hopper {

// The most choices in a tile.
inline constexpr int kGroupedRows = 192;

inline constexpr std::array kGroupedEncodings = {
    Encoding::kInt4,   Encoding::kMxfp4,  Encoding::kNvfp4, Encoding::kFp8, Encoding::kCubic2,
    Encoding::kCubic3, Encoding::kCubic4, Encoding::kW4A8,  Encoding::kBf16};

// Of matrices that also suit tensor cores.
constexpr bool SuitsGroupedProduct(Encoding encoding, Index cols) {
  return cols % kGroupCols == 0 && std::ranges::count(kGroupedEncodings, encoding) != 0;
}

// Rounds `count` values to bf16, in whole groups, and interleaves each: pair i of part c goes where
// pair c of part i was. That is the order in which wgmma meets the decoders' fragments.
struct RoundInterleaved {
  const float* x;
  Index count;
  void* out;
};
void Launch(Stream& stream, const RoundInterleaved& params);

// Activations are bf16, in rows with nothing between them, and x is interleaved.
//
// If `gated`, x has a row for each token, and out = act(gate * x, up * x) has an interleaved one
// for each choice, in sorted order. Otherwise x is such an output, and out = down * x has a plain
// row for each choice, in their own order.
struct GroupedProduct {
  bool gated;
  Activation activation;
  ExpertChoices choices;  // Sorted, and cut into tiles of which the largest come first.
  int rows;               // Choices.
  int cols;
  int outputs;  // In whole groups.
  const void* x;
  void* out;
  int weight_stages;  // Taken as 2 or 3.
};
void Launch(Stream& stream, const GroupedProduct& product);

}  // namespace kimi::cuda::hopper
