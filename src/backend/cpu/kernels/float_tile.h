// The register-tiled matrix product behind every kernel that sums in float32 lanes:
//   C[i][0, 2 * kLanes) += sum_k A[i][k] * B[k][0, 2 * kLanes)
// Elements of A are broadcast, so A may have any layout. An element is one 32-bit word, and `Mac`
// says how two of them multiply.
#pragma once

#include "backend/cpu/kernels.h"
#include "backend/cpu/kernels/simd.h"

namespace kimi::cpu::KIMI_ISA {

inline constexpr Index kPanelCols = 2 * kLanes;

struct FloatMac {
  KIMI_INLINE static Floats Add(Floats sum, Floats a, Floats b) { return sum + a * b; }
};

// Strides are in words.
struct TileOperands {
  Index depth;
  Index a_step;  // From A[i][k] to A[i][k + 1].
  const float* b;
  Index b_stride;
  float* c;
  Index c_stride;
  bool accumulate;  // Otherwise C is overwritten.
};

template <typename Mac, int kRows>
__attribute__((noinline)) void MultiplyTile(const float* const (&rows)[kRows],
                                            const TileOperands& operands, float* c) {
  const float* a[kRows];
  FloatPair sums[kRows] = {};
  Unroll<kRows>([&](auto i) KIMI_INLINE_LAMBDA {
    a[i] = rows[i];
    if (!operands.accumulate) return;
    const float* row = c + i * operands.c_stride;
    sums[i] = {Load<Floats>(row), Load<Floats>(row + kLanes)};
  });
  const float* b = operands.b;
  const Index end = operands.depth * operands.a_step;
  for (Index k = 0; k < end; k += operands.a_step, b += operands.b_stride) {
    const FloatPair weights = {Load<Floats>(b), Load<Floats>(b + kLanes)};
    Unroll<kRows>([&](auto i) KIMI_INLINE_LAMBDA {
      const Floats value = Splat(Load<float>(a[i] + k));
      sums[i].first = Mac::Add(sums[i].first, weights.first, value);
      sums[i].second = Mac::Add(sums[i].second, weights.second, value);
    });
  }
  const Index c_stride = operands.c_stride;
  Unroll<kRows>([&](auto i) KIMI_INLINE_LAMBDA {
    Store(c + i * c_stride, sums[i].first);
    Store(c + i * c_stride + kLanes, sums[i].second);
  });
}

// The product for `rows` rows of A, of which a_row(i) gives the start.
template <typename Mac, typename RowOfA>
KIMI_INLINE void MultiplyPanel(Index rows, const RowOfA& a_row, const TileOperands& operands) {
  ForEachTile<kFloatTileRows>(rows, [&](Index first, auto count) KIMI_INLINE_LAMBDA {
    constexpr int kRows = decltype(count)::value;
    const float* a[kRows];
    for (int i = 0; i < kRows; ++i) a[i] = a_row(first + i);
    MultiplyTile<Mac, kRows>(a, operands, operands.c + first * operands.c_stride);
  });
}

// Transposes kLanes rows of `words` words, rounded up to 4, into one of the two vectors of a panel
// B[word][kPanelCols].
KIMI_INLINE void FillPanelVector(const void* rows, Index row_bytes, Index words, float* vector) {
  for (Index word = 0; word < words; word += 4) {
    Words columns[4];
    LoadColumns(static_cast<const std::uint8_t*>(rows) + 4 * word, row_bytes, columns);
    Unroll<4>([&](auto i)
                  KIMI_INLINE_LAMBDA { Store(vector + (word + i) * kPanelCols, columns[i]); });
  }
}

// A Product through panels, on inputs of `words` words. fetch(row, first word, count, out) writes
// part of a row of the weights as words.
template <typename Mac, typename Fetch>
KIMI_INLINE void MultiplyWordPanels(const Product& product, Index words, const Fetch& fetch) {
  constexpr Index kBlockWords = 256;  // A panel stays in the first-level cache.
  struct Scratch {
    float rows[kLanes][kBlockWords + 16];
    float panel[kBlockWords][kPanelCols];
  };
  static_assert(sizeof(Scratch) <= kProductScratchBytes);
  auto& scratch = *static_cast<Scratch*>(product.scratch);

  for (Index word = 0; word < words; word += kBlockWords) {
    const Index depth = Min(kBlockWords, words - word);
    for (Index first = 0; first < product.rows; first += kPanelCols) {
      for (Index vector = 0; vector < kPanelCols; vector += kLanes) {
        for (Index lane = 0; lane < kLanes; ++lane) {
          const Index row = Min(first + vector + lane, product.rows - 1);
          fetch(product.first_row + row, word, depth, scratch.rows[lane]);
        }
        FillPanelVector(scratch.rows, sizeof(scratch.rows[0]), depth, scratch.panel[0] + vector);
      }
      MultiplyPanel<Mac>(
          product.inputs.count,
          [&](Index i) KIMI_INLINE_LAMBDA { return product.inputs.Row<float>(i) + word; },
          {depth, 1, scratch.panel[0], kPanelCols, product.tile + first, kTileCols, word > 0});
    }
  }
}

}  // namespace kimi::cpu::KIMI_ISA
