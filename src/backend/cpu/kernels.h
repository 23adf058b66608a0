// The single-threaded kernels that the CPU backend's drivers call. Their source, in kernels/, is
// compiled once for each instruction set.
#pragma once

#include <cstdint>

#include "backend/cpu/forms.h"
#include "backend/operations.h"
#include "base/numeric.h"
#include "encoding/matrix.h"
#include "kimi/device.h"
#include "kimi/result.h"

namespace kimi::cpu {

inline constexpr Index kTileCols = 64;
inline constexpr Index kWidestPanel = 32;  // Two vectors of floats, in any instruction set.
inline constexpr Index kProductScratchBytes = Index{320} << 10;

// From this many inputs, the kernel and the form that a product takes no longer change.
inline constexpr Index kManyInputs = 32;

// tile[i][r] = weights[first_row + r] . inputs[i], for r below `rows`. The tile's other columns are
// overwritten with anything. A result does not depend on which other rows are in the tile.
struct Product {
  const Matrix& weights;
  Index first_row;
  Index rows;  // At most kTileCols.
  const Inputs& inputs;
  const std::uint8_t*
      upcoming;   // The weights that this thread reads next, or null. Only prefetched.
  float* tile;    // [inputs.count, kTileCols]
  void* scratch;  // kProductScratchBytes, aligned to 64.
};

// Writes the first `cols` columns of a tile to rows of `out`.
struct TileOutput {
  const float* tile;
  Index rows;
  Index cols;
  float* out;
  Index out_stride;
  bool accumulate = false;
  const std::int32_t* indices = nullptr;  // Which rows of `out`; null for the first ones.
  const float* factors = nullptr;         // For each row, if accumulating; null for 1.
};

// out[i][c] = sum_r inputs[i][r] * weights[r][c], on inputs of Form::kFloat with no indices.
struct TransposedProduct {
  const Matrix& weights;
  const Inputs& inputs;
  float* out;
  Index out_stride;  // Rows are overwritten up to a multiple of kWidestPanel.
  void* scratch;     // As for Product.
};

// Unnormalised attention of some queries over a span of positions. With s_j the scores of a query:
//   peak = max_j s_j,   total = sum_j exp(s_j - peak),   mixed = sum_j exp(s_j - peak) * value_j
// A query that sees none of the span gets zeros and the lowest finite peak.
struct PartialAttention {
  float* mixed;  // [queries, stride]
  Index stride;
  float* peaks;   // [queries]
  float* totals;  // [queries]
};

// A query's result does not depend on which others are in the span.
struct AttentionSpan {
  const MlaAttendArgs& args;
  Form form;    // kFloat or kInt16.
  Index row;    // Of the batch.
  Index begin;  // A multiple of kPageTokens, below `end`.
  Index end;
  Inputs queries;  // Floats. The rotary part of each comes last.
  PartialAttention out;
  void* scratch;  // AbsorbedScratchBytes() or ExpandedScratchBytes(), aligned to 64.
};

// The indexer's scores of a span of positions, for consecutive rows of one sequence.
struct IndexSpan {
  const SelectPositionsArgs& args;
  Form form;  // kFloat or kInt16.
  Index row;  // Of the batch.
  Index rows;
  Index begin;  // A multiple of kPageTokens, below `end`.
  Index end;
  float* scores;  // [rows, stride], from position 0. Overwritten up to a multiple of kWidestPanel.
  Index stride;
  void* scratch;  // IndexScratchBytes(), aligned to 64.
};

// The most tokens that KDA takes at once.
inline constexpr Index kKdaChunk = 16;

// Upper bounds, which the kernels assert. Padded() covers any rounding of a row and its scales.
constexpr Index Padded(Index count) { return RoundUp(count, kWidestPanel) + kWidestPanel; }

constexpr Index AbsorbedScratchBytes(const MlaSpec& spec, Index queries) {
  const Index row = 2 * Padded(spec.latent_dim) + Padded(spec.rope_dim);
  return BytesOf<float>((Padded(queries) + 2 * kPageTokens) * row);
}

constexpr Index ExpandedScratchBytes(const MlaSpec& spec, Index queries) {
  const Index expanded = Padded(spec.nope_dim) + Padded(spec.value_dim);
  return BytesOf<float>((Padded(queries) + 4 * kPageTokens) * (expanded + Padded(spec.rope_dim)) +
                        (2 * expanded + 2 * kPageTokens) * Padded(spec.latent_dim));
}

constexpr Index IndexScratchBytes(const IndexerSpec& spec, Index rows) {
  return BytesOf<float>((Padded(rows * spec.heads) + 2 * kWidestPanel) *
                        (Padded(spec.head_dim) + 2 * kWidestPanel));
}

constexpr Index KdaScratchBytes(const KdaSpec& spec) {
  return BytesOf<float>((Padded(spec.head_dim) + 13 * kKdaChunk + 7 * spec.taps) *
                        Padded(spec.head_dim));
}

struct VisionKernels;

struct Kernels {
  // The form that is fastest for these weights and this many inputs. Form::kFloat works with any.
  Form (*fast_form)(const Matrix& weights, Index inputs);
  Form fast_attention_form;

  // Rounds a row of activations. `row` has StagedRowBytes(), and may be `x` itself.
  void (*stage)(Form form, const float* x, Index cols, void* row);

  void (*multiply)(const Product& product);
  void (*multiply_transposed)(const TransposedProduct& product);
  void (*write_tile)(const TileOutput& output);

  // The queries are heads of one row, with key_up folded in, and the values are the latents.
  void (*attend_absorbed)(const AttentionSpan& span);
  // The queries are one head of consecutive rows from `span.row`, at consecutive positions.
  void (*attend_expanded)(const AttentionSpan& span, Index head);

  void (*score_positions)(const IndexSpan& span);

  // One head of one sequence. `scratch` has KdaScratchBytes(), and is aligned to 64.
  void (*kda)(const KdaArgs& args, const SequenceRows& sequence, Index head, void* scratch);

  // As Decode(), from a `first_col` that is a multiple of kStripeCols.
  void (*decode)(const Matrix& matrix, Index row, Index first_col, Index count, float* out);
  // One row of RmsNormArgs.
  void (*rms_norm)(const Matrix& weight, float epsilon, const float* x, float* out);
  // One row of MixStreamsArgs. `scorer` is the product of its two vectors.
  void (*mix_streams)(const MixStreamsArgs& args, const float* scorer, Index row);
  // gate = act(gate, up), on the first `cols` columns of two tiles.
  void (*activate)(const Activation& activation, float* gate, const float* up, Index rows,
                   Index cols);
  // x *= sigmoid(gates)
  void (*gate)(float* x, const float* gates, Index count);
  // out += scale * x
  void (*add_scaled)(float* out, float scale, const float* x, Index count);

  const VisionKernels* exact_vision;
  const VisionKernels* fast_vision;
};

InstructionSet BestInstructionSet();

// Fails if the processor lacks `set`.
Result<const Kernels*> KernelsFor(InstructionSet set);

}  // namespace kimi::cpu
