// Float weights times more than a few inputs, as tiles of dot products.
// Layout:   columns lie across the lanes of both operands, so nothing is transposed, and a handful
//           of inputs fills the lanes as well as hundreds.
// Work:     weights are decoded once, a block of columns at a time. Tiles prefetch the next rows.
// Numerics: a block's sum is that of the arithmetic; blocks are added in float32.
#pragma once

#include "backend/cpu/kernels/arithmetic.h"
#include "backend/cpu/kernels/prefetch.h"

namespace kimi::cpu::KIMI_ISA {

inline constexpr Index kDotBlockCols = kInt16Cols;
inline constexpr int kDotRows = 4;

// A block of one row.
struct DotOperand {
  const void* words;
  float scale;
};

// Spreads the requests for the next rows over the steps of the tiles.
struct DotPrefetch {
  Index address;
  Index step;
};

// Adds the products of kDotRows rows and kInputs inputs to `tile`.
template <typename Arithmetic, int kInputs>
__attribute__((noinline)) void MultiplyDotTile(const DotOperand* rows, const DotOperand* inputs,
                                               Index words, DotPrefetch& prefetch, float* tile) {
  using Sums = typename Arithmetic::Sums;
  const auto load = [](const DotOperand& operand, Index word) KIMI_INLINE_LAMBDA {
    return Load<Words>(static_cast<const std::uint8_t*>(operand.words) + 4 * word);
  };
  Sums sums[kInputs][kDotRows] = {};
  Index ahead = prefetch.address;
  for (Index word = 0; word < words; word += kLanes, ahead += prefetch.step) {
    Prefetch<64, Cache::kSecondLevel>(ahead);
    if (kLanes > 8 && prefetch.step > 64) Prefetch<192, Cache::kSecondLevel>(ahead + 64);
    Words x[kInputs];
    Unroll<kInputs>([&](auto i) KIMI_INLINE_LAMBDA {
      x[i] = load(inputs[i], word);
      Pin(x[i]);
    });
    Unroll<kDotRows>([&](auto r) KIMI_INLINE_LAMBDA {
      Words w = load(rows[r], word);
      Pin(w);
      Unroll<kInputs>(
          [&](auto i) KIMI_INLINE_LAMBDA { sums[i][r] = Arithmetic::Add(sums[i][r], w, x[i]); });
    });
  }
  prefetch.address = ahead;

  const Floats4 scales = {rows[0].scale, rows[1].scale, rows[2].scale, rows[3].scale};
  Unroll<kInputs>([&](auto i) KIMI_INLINE_LAMBDA {
    Floats v[4];
    Unroll<4>([&](auto r) KIMI_INLINE_LAMBDA { v[r] = ToFloats(sums[i][r]); });
    Floats4 totals = SumFour(v);
    if constexpr (kIsScaled<Arithmetic>) totals *= scales * inputs[i].scale;
    Store(tile + i * kTileCols, Load<Floats4>(tile + i * kTileCols) + totals);
  });
}

// The product over the first `cols` columns, which fill whole vectors. For a block of columns,
// row(index, first column, count, buffer) and input(index, first column, count) give the operands.
// The buffer takes kDotBlockCols floats.
template <typename Arithmetic, typename Row, typename Input>
KIMI_INLINE void MultiplyDots(const Product& product, Index cols, const Row& row,
                              const Input& input) {
  constexpr int kMostInputs = kIsScaled<Arithmetic> ? kPairDotInputs : kFloatDotInputs;
  constexpr Index kStride = kDotBlockCols / Arithmetic::kPerWord + 16;
  static_assert(BytesOf<float>(kTileCols * kStride + kDotBlockCols) <= kProductScratchBytes);
  const Index count = product.inputs.count;
  std::memset(product.tile, 0, BytesOf<float>(count * kTileCols));
  if (cols == 0) return;

  // With few inputs, the decoded rows stay in the first-level cache; with many, a tile of inputs
  // does.
  const Index band = count < kManyInputs ? kDotRows : kTileCols;
  const Index steps = CeilDiv(count, kMostInputs) * (cols / Arithmetic::kPerWord / kLanes);
  const RowStream stream(product);
  for (Index first = 0; first < product.rows; first += band) {
    const Index rows = Min(band, product.rows - first);
    DotPrefetch prefetch{stream.Start(first + rows),
                         CeilDiv(kDotRows * product.weights.row_bytes, steps)};
    for (Index col = 0; col < cols; col += kDotBlockCols) {
      const Index block = Min(kDotBlockCols, cols - col);
      DotOperand weights[kTileCols];
      for (Index r = 0; r < RoundUp(rows, kDotRows); ++r) {
        weights[r] = r < rows ? row(product.first_row + first + r, col, block,
                                    static_cast<float*>(product.scratch) + r * kStride)
                              : weights[r - 1];
      }
      ForEachTile<kMostInputs>(count, [&](Index at, auto tile_inputs) KIMI_INLINE_LAMBDA {
        constexpr int kInputs = decltype(tile_inputs)::value;
        DotOperand inputs[kInputs];
        for (int i = 0; i < kInputs; ++i) inputs[i] = input(at + i, col, block);
        for (Index r = 0; r < rows; r += kDotRows) {
          MultiplyDotTile<Arithmetic, kInputs>(weights + r, inputs, block / Arithmetic::kPerWord,
                                               prefetch, product.tile + at * kTileCols + first + r);
        }
      });
    }
  }
}

}  // namespace kimi::cpu::KIMI_ISA
