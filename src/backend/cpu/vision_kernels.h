// The single-threaded kernels of a vision tower, in one precision on one instruction set.
//
// Activations lie with their patches across the lanes, and weights are broadcast from their rows.
// A product then gives the layout that the next one takes, and that attention needs of its queries,
// keys and values; and norms, rotations and the softmax have no horizontal step.
//
// A patch's results do not depend on which other patches a call has.
#pragma once

#include "backend/cpu/kernels.h"
#include "backend/vision_pass.h"

namespace kimi::cpu {

// Patches go in bands, which are whole panels on any instruction set. Threads never share one.
inline constexpr Index kBandRows = kWidestPanel;
// The most patches in a call.
inline constexpr Index kVisionGroupRows = 8 * kBandRows;
// The values of a patch that are rounded together, and the most outputs of a product.
inline constexpr Index kVisionBlockCols = 256;
// The keys that attention takes at once.
inline constexpr Index kKeyTile = 128;

// An upper bound, which the kernels assert. Attention needs the most.
inline constexpr Index kVisionScratchBytes =
    BytesOf<float>((kVisionGroupRows + kKeyTile) * 2 * (kMostVisionHeadDim + 16));

// The inputs of a product, rounded and transposed.
struct StagedRows {
  static constexpr Index MostBytes(Index rows, Index cols) {
    return BytesOf<float>(RoundUp(rows, kBandRows) *
                          (RoundUp(cols, kUnitCols) + CeilDiv(cols, kVisionBlockCols)));
  }

  void* data;
  Index cols;
};

// The queries, keys and values of a grid: in float32 if the precision is exact, or else in 16 bits.
struct KeptHeads {
  // Of one head's queries, or keys, or values.
  static constexpr Index PartBytes(Index patches, Index head_dim, Index value_bytes) {
    return RoundUp(patches, kKeyTile) * (head_dim * value_bytes + 4);
  }

  void* data;  // [3, heads] parts
  Index heads;
  Index head_dim;
  Index patches;  // A multiple of 4.
  // [bands, head_dim / 2, 2, kBandRows]: the cosine and the sine by which each pair turns.
  const float* turns;
};

// Some outputs of `affine`, for some of the staged rows.
struct VisionProduct {
  const Affine& affine;
  RowRange outputs;
  StagedRows inputs;
  RowRange rows;
  void* scratch;  // Here and below: kVisionScratchBytes, aligned to 64.
};

struct VisionKernels {
  // One row of NormalizeArgs.
  void (*normalize)(const Normalizer& norm, const float* x, float* out);

  // `x` has these rows alone, which lie within one band.
  void (*stage)(const float* x, RowRange rows, const StagedRows& out, void* scratch);

  // Writes or adds to `out`, which is [all staged rows, all outputs].
  void (*project)(const VisionProduct& product, float* out, bool accumulate);
  // The outputs are one block of `out`'s columns.
  void (*activate)(const VisionProduct& product, Gelu gelu, const StagedRows& out);
  // The outputs are whole heads. Staged row 0 stands for `patch`, which begins a band.
  void (*store_heads)(const VisionProduct& product, Index patch, const KeptHeads& out);

  // Writes one head's columns of `out`, which is [queries.count, heads, head_dim].
  void (*attend)(const KeptHeads& kept, Index head, RowRange queries, float* out, void* scratch);
};

}  // namespace kimi::cpu
