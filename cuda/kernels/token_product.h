// Several products of one token in one launch, each in an encoding of its own.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

#include "cuda/activations.h"
#include "cuda/kernels/norm.h"
#include "cuda/stream.h"

namespace kimi::cuda {

inline constexpr int kMaxTerms = 8;
inline constexpr int kMaxTokenChoices = 32;
inline constexpr int kMaxTokenWarps = 12;
inline constexpr int kMaxTokenStages = 4;

constexpr bool TokenProductHas(Encoding encoding) {
  return LayoutOf(encoding).tuned() && encoding != Encoding::kF32;
}

// Slices are made of turns of this many columns: whole blocks, with whole words of scales.
constexpr int TurnCols(Encoding encoding) {
  const Layout layout = LayoutOf(encoding);
  return std::max({IsFloat(encoding) ? 64 : 128, layout.block_cols, layout.scaling.cols});
}

constexpr int TurnBytes(Encoding encoding) {
  return static_cast<int>(LayoutOf(encoding).BytesFor(TurnCols(encoding)));
}

// 0, 4 or 8.
constexpr int TurnScaleBytes(Encoding encoding) {
  const Scaling scaling = LayoutOf(encoding).scaling;
  return scaling.cols == 0 ? 0 : TurnCols(encoding) / scaling.cols * scaling.bytes();
}

// Whether slices are whole sectors. Those of GGUF's blocks are not, so some sectors are asked of L2
// twice, and slices meet in the banks.
constexpr bool StreamsEvenly(Encoding encoding) {
  return LayoutOf(encoding).block_cols < kGroupCols;
}

// Its terms must not depend on each other. If there are experts, the last term is theirs.
struct TokenProduct {
  enum class Kind : std::uint8_t {
    kDense,  // out = W * x, or out += that. Both are float32.
    kGated,  // out = act(W * x, up * x), in bf16. Each expert that is here writes the next row.
    kDown,   // As kDense, but x is what the launch before wrote. Experts are weighted and summed.
  };

  struct Term {
    Matrix weights;  // Of experts, only the encoding and the shape count.
    Matrix up;
    Activations x;
    Activations out;  // Only the experts' may be that of the term before, which they then add to.
    bool accumulate = false;
  };

  void Add(const Term& term) { terms[count++] = term; }

  Kind kind = Kind::kDense;
  std::array<Term, kMaxTerms> terms;
  int count = 0;
  Activation activation;
  Norm norm;                     // Of the first term's x, which must be float32.
  unsigned* arrivals = nullptr;  // For a norm: a counter that holds 0.

  const FfnWeights* experts = nullptr;  // In GPU memory. All suit tensor cores.
  int expert_count = 0;
  Routing routing{};
  int choices = 0;
};

// Divides numbers whose product with the divisor is below 2^31.
struct Divisor {
  static constexpr Divisor Of(unsigned value) {
    return {value, 0x80000000 / std::max(value, 1U) + 1};
  }

  unsigned value;
  unsigned inverse;
};

// What the kernel needs of a matrix, beyond what all of a term's have in common.
struct alignas(16) TokenMatrix {
  const std::uint8_t* data;
  const std::uint8_t* scales;
  int scale_row_bytes;
  int first_scaled_row;
  std::uint16_t row_shift;  // From a row or a column to the scales of its turn.
  std::uint16_t col_shift;
  float factor;

  // Of a power of two.
  static constexpr std::uint16_t ShiftOf(Index power) {
#ifdef __CUDA_ARCH__
    return __popc(static_cast<unsigned>(power - 1));
#else
    return static_cast<std::uint16_t>(std::popcount(static_cast<unsigned>(power - 1)));
#endif
  }

  static constexpr TokenMatrix Of(const Matrix& matrix, int turn_cols) {
    const ScaleGrid& grid = matrix.scales;
    return {matrix.data,
            grid.data,
            static_cast<int>(grid.row_bytes),
            static_cast<int>(grid.first_row),
            ShiftOf(grid.tile_rows),
            ShiftOf(std::max<Index>(grid.tile_cols, turn_cols)),
            matrix.factor};
  }
};

// How the kernel cuts up its work. An item is one slice of a pair of rows, and a step is eight
// items of one term. Shared memory holds:
//
//   the inputs in bf16; two TokenMatrix for each term and choice; the items' sums; the warps' rings
//
// A stage of a ring has a place for each item: a head, the two slices, and the scales of each.
struct TokenPlan {
  static constexpr int kStepItems = 8;
  static constexpr int kHeadBytes = 16;
  static constexpr int kMostSliceBytes = 320;  // With what is copied in front of it.

  // What it takes to multiply an item.
  struct alignas(4) Form {
    Encoding encoding;
    std::uint8_t turns;  // Of a slice.
    std::uint8_t fold;   // 2^fold neighbouring items have one sum.
  };

  struct Term {
    std::array<TokenMatrix, 2> matrices;  // Those of a pair's two rows, unless they are experts'.
    Activations x;
    Activations out;
    bool accumulate;
    int outputs;
    int cols;
    int row_bytes;

    Divisor slices;  // Of a row.
    int slice_cols;
    int slice_bytes;
    int scale_bytes;  // Of a slice.
    int turn_cols;
    int turn_scale_shift;  // From a turn to its bytes of scales.
    Form form;

    int first_fuller;  // The first block to take one of the rows that do not divide evenly.
    int staged_cols;   // Of x, with the zeros behind it. 0 if an earlier term brings it.
    int x_offset;
    int x_pitch;  // From one expert's x to the next.
    int sums_offset;
    int sums_pitch;  // From one pair's to the next. It is odd, for the banks' sake.
  };

  // A block's share of a term is whole units of this many outputs. Those of kDown are whole sectors
  // of scales even where rows are short.
  constexpr int unit_outputs() const {
    return kind == TokenProduct::Kind::kGated ? 1 : kind == TokenProduct::Kind::kDense ? 2 : 4;
  }

  TokenProduct::Kind kind;
  std::array<Term, kMaxTerms> terms;
  int count;
  int dense_count;
  bool joined;  // Whether the experts add to the term before.
  Activation activation;
  Norm norm;
  unsigned* arrivals;
  const FfnWeights* experts;
  int expert_count;
  Routing routing;
  int choices;

  int blocks;
  int warps;
  int stages;
  int slice_pitch;
  int scale_pitch;
  int item_pitch;
  int stage_bytes;  // Of all warps.
  int matrices_offset;
  int rings_offset;
  int shared_bytes;
};

// Nothing if the kernel lacks an encoding, or the inputs leave no room for the rings.
std::optional<TokenPlan> PlanTokenProduct(const Stream& stream, const TokenProduct& product);

void Launch(Stream& stream, const TokenPlan& plan);

}  // namespace kimi::cuda
