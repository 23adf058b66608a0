// The single-threaded kernels that the CPU backend's drivers call. Their source, in kernels/, is
// compiled once for each instruction set.
#pragma once

#include <cstdint>

#include "backend/operations.h"
#include "base/numeric.h"
#include "encoding/matrix.h"
#include "kimi/model.h"
#include "kimi/result.h"

namespace kimi::cpu {

// How a row of activations is held while it is multiplied by weights.
enum class Form : std::uint8_t {
  kFloat,
  kBf16,
  kInt8,  // A sequence of Int8Stripe.
};

inline constexpr Index kUnitCols = 32;     // Activations that share a scale.
inline constexpr Index kStripeCols = 256;  // Columns that integer kernels take at a time.

// What products need to know of each group of kCols activations, beyond their codes.
template <int kCols>
struct GroupTerms {
  float scale[kStripeCols / kCols];
  float sum[kStripeCols / kCols];              // Of the rounded values.
  std::int32_t code_sum[kStripeCols / kCols];  // Negated, in the form of a running dot product.
};

// 256 activations as scale * code, with codes within +-127. Past the end of a row, terms are zero.
struct alignas(64) Int8Stripe {
  std::int8_t codes[kStripeCols];
  GroupTerms<16> by16;  // For weights with a scale for every 16 columns,
  GroupTerms<32> by32;  // and for every 32.
};

// The distance between rows of `cols` activations, whatever their form. The odd cache line keeps
// rows from falling into the same cache sets.
constexpr Index StagedRowBytes(Index cols) { return RoundUp(cols, kStripeCols) * 4 + 64; }

// Rows of activations, in one form.
struct Inputs {
  Form form = Form::kFloat;
  const void* data = nullptr;
  Index row_bytes = 0;
  Index count = 0;
  const std::int32_t* indices = nullptr;  // Which rows of `data` to use; null for the first ones.

  template <typename T>
  const T* Row(Index i) const {
    const Index row = indices == nullptr ? i : indices[i];
    return reinterpret_cast<const T*>(static_cast<const char*>(data) + row * row_bytes);
  }
};

inline constexpr Index kTileCols = 32;
inline constexpr Index kProductScratchBytes = Index{256} << 10;

// tile[i][r] = weights[first_row + r] . inputs[i], for r below `rows`. The tile's other columns are
// overwritten with anything.
struct Product {
  const Matrix& weights;
  Index first_row;
  Index rows;  // At most kTileCols.
  const Inputs& inputs;
  float* tile;    // [inputs.count, kTileCols]
  void* scratch;  // kProductScratchBytes, aligned to 64.
};

// out[i][c] = sum_r inputs[i][r] * weights[r][c], on inputs of Form::kFloat.
struct TransposedProduct {
  const Matrix& weights;
  const Inputs& inputs;
  float* out;
  Index out_stride;  // Rows are overwritten up to a multiple of kTileCols.
  void* scratch;     // As for Product.
};

inline constexpr Index kAttentionHeads = 64;      // The most in one call.
inline constexpr Index kAttentionPositions = 32;  // Taken at a time; divides kPageTokens.

constexpr Index AttentionScratchBytes(Index cache_width) {
  return BytesOf<float>((kAttentionHeads + kAttentionPositions) * RoundUp(cache_width, kTileCols) +
                        (kAttentionPositions + 1) * kAttentionHeads);
}

// Unnormalised attention of some heads of one row over a span of its sequence. With
// s_j = scale * query . cache_j:
//   peak = max_j s_j,   total = sum_j exp(s_j - peak),   mixed = sum_j exp(s_j - peak) * latent_j
struct AttentionSpan {
  const MlaAttendArgs& args;
  Index row;
  Index begin;  // A multiple of kAttentionPositions, below `end`.
  Index end;
  Index heads;
  Index stride;          // Of `queries` and `mixed`: the cache's width, rounded up to kTileCols.
  const float* queries;  // [heads, stride], absorbed.
  float* mixed;          // [heads, stride]
  float* peaks;          // [kAttentionHeads]
  float* totals;         // [kAttentionHeads]
  void* scratch;         // AttentionScratchBytes(), aligned to 64.
};

struct Kernels {
  // The form that is fastest with these weights. Form::kFloat works with any.
  Form (*fast_form)(const Matrix& weights);

  // Writes x[0, count) as the columns from `first_col` of a staged row of `cols` activations.
  // `first_col` is a multiple of kUnitCols, so threads can fill different parts of one row.
  void (*stage)(Form form, const float* x, Index first_col, Index count, Index cols, void* row);

  void (*multiply)(const Product& product);
  void (*multiply_transposed)(const TransposedProduct& product);
  void (*attend)(const AttentionSpan& span);

  // As Decode(), from a `first_col` that is a multiple of kStripeCols.
  void (*decode)(const Matrix& matrix, Index row, Index first_col, Index count, float* out);
  // One row of RmsNormArgs.
  void (*rms_norm)(const Matrix& weight, float epsilon, const float* x, float* out);
  // gate = silu(gate) . up, on a multiple of kTileCols values.
  void (*swiglu)(float* gate, const float* up, Index count);
  // out += scale * x
  void (*add_scaled)(float* out, float scale, const float* x, Index count);
};

// The best instruction set of this processor. It has all those before it.
InstructionSet BestInstructionSet();

// Fails if the processor lacks `set`.
Result<const Kernels*> KernelsFor(InstructionSet set);

}  // namespace kimi::cpu
