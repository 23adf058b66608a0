// The seam's operations for a vision tower. The conventions are those of operations.h.
#pragma once

#include <cstdint>

#include "checkpoint/vision_spec.h"

namespace kimi {

inline constexpr double kVisionRotaryBase = 10000;

// A stretch of a grid's patches, or of its tokens. It is not empty.
struct RowRange {
  Index first;
  Index count;
};

// For the patch of frame t, row y and column x, whose values are (pixel / 255 - mean) / deviation:
//   out = projection(values) + table[y][x] + time[t]
//
// The table is `positions`, resampled to the grid's rows and columns. On an axis of n entries that
// become m, entry i is taken at u = (i + 0.5) n / m - 0.5, with indices clamped to the axis: from
// four entries by the cubic kernel with a = -0.75, or linearly from two at max(u, 0).
//
// A grid of one frame has no time. In others, for i below width / 2 and w = base^(-2i / width),
// time[t][i] = sin(t w) and time[t][width / 2 + i] = cos(t w).
struct EmbedPatchesArgs {
  Affine projection;
  Matrix positions;
  const std::uint8_t* pixels;  // All: [frames, rows * patch_size, cols * patch_size, 3]
  RowRange patches;
  float* out;  // [patches.count, width]
};

// Keeps the queries, keys and values qkv(norm(x)) of these patches, in place of any earlier ones.
//
// Queries and keys are rotated in pairs of neighbours, as by Rotation. For i below head_dim / 4,
// one pair turns by the patch's column times base^(-4i / head_dim), and one by its row times that:
// pairs 2i and 2i + 1 if the axes alternate, and otherwise pairs i and head_dim / 4 + i.
struct StoreHeadsArgs {
  Normalizer norm;
  Affine qkv;
  RowRange patches;
  const float* x;  // [patches.count, width]
};

// out += projection(softmax(q k^T / sqrt(head_dim)) v), for the queries of these patches and the
// keys and values of all. No matrix of scores is held whole.
struct AttendPatchesArgs {
  Affine projection;
  RowRange patches;
  float* out;  // [patches.count, width]
};

enum class Gelu : std::uint8_t { kTanh, kErf };

// out = down(gelu(up(norm(x)))), or out += that. With `accumulate`, `out` may be `x`.
struct MlpArgs {
  Normalizer norm;  // May be none.
  Affine up;
  Gelu gelu;
  Affine down;
  const float* x;
  Index rows;
  float* out;
  bool accumulate;
};

// `out` may be `x`.
struct NormalizeArgs {
  Normalizer norm;
  const float* x;
  Index rows;
  float* out;
};

// Each token gets the patches of its square, row by row, each as its mean over the frames.
struct MergePatchesArgs {
  const float* x;  // All: [patches, width]
  RowRange tokens;
  float* out;  // [tokens.count, merged_width]
};

// A backend's work on one grid, with the memory for it, which is linear in the grid's patches. Its
// operations are queued among the backend's own, and others may come between them.
//
// An operation takes at most the pass's `max_rows` patches, or max_rows / kMergedPatches tokens.
// In Precision::kFast, weights, the inputs of products, and attention's weights may be rounded to
// bf16.
class VisionPass {
 public:
  virtual ~VisionPass() = default;  // Only after a fence.

  virtual void EmbedPatches(const EmbedPatchesArgs& args) = 0;
  virtual void StoreHeads(const StoreHeadsArgs& args) = 0;
  virtual void AttendPatches(const AttendPatchesArgs& args) = 0;
  virtual void Mlp(const MlpArgs& args) = 0;
  virtual void Normalize(const NormalizeArgs& args) = 0;
  virtual void MergePatches(const MergePatchesArgs& args) = 0;
};

// What a pass is for.
struct VisionWork {
  VisionSpec spec;
  GridShape grid;
  Index max_rows;  // A multiple of kMergedPatches.
};

}  // namespace kimi
