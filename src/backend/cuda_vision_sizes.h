// What the CUDA backend needs of a GPU's memory to encode a grid. Like cuda_sizes.h, it lies
// outside the module.
#pragma once

#include <algorithm>
#include <array>

#include "backend/cuda_sizes.h"
#include "backend/vision_pass.h"
#include "kimi/device.h"

namespace kimi::cuda {

// The best VisionWork::max_rows. Attention then has three or four blocks for each that an H100
// holds at once.
inline constexpr Index kVisionRows = 8192;

// Attention on tensor cores is built for heads of two widths, K2.5's and kMostVisionHeadDim, and
// takes this many keys at a time.
inline constexpr Index kNarrowVisionHead = 72;
inline constexpr Index kVisionKeyTile = 64;

// What a pass allocates.
struct VisionSizes {
  VisionSizes(const VisionWork& work, Precision precision) {
    const auto& [spec, grid, max_rows] = work;
    const bool fast = precision == Precision::kFast;
    const Index size = fast ? 2 : 4;
    head_pitch = !fast                                ? RoundUp(spec.head_dim, 16)
                 : spec.head_dim <= kNarrowVisionHead ? kNarrowVisionHead
                                                      : kMostVisionHeadDim;
    padded_patches = RoundUp(grid.patches(), kVisionKeyTile);
    heads = size * 3 * spec.heads * padded_patches * head_pitch;
    turns = BytesOf<float>(std::max(grid.rows, grid.cols) * spec.head_dim / 2);
    times = BytesOf<float>(grid.frames * spec.width);

    // A token of the projector takes no more room than its patches do.
    const Index rows = std::min(max_rows, grid.patches());
    const Index width = AlignedWidth(spec.width);
    const Index input =
        AlignedWidth(std::max({width, spec.patch_values(), spec.attention_width()}));
    const Index hidden =
        AlignedWidth(std::max({width, 3 * spec.attention_width(), spec.mlp_width}));
    // A block's matrices are expanded whole, and the projector's in parts of at least 8 rows.
    const Index expanded = 2 * width * std::max({input, hidden, 8 * kMergedPatches});
    regions = {size * rows * input, size * rows * hidden, 0, fast ? expanded : 0};
  }

  // Queries, keys and values are each [heads, padded_patches, head_pitch].
  Index head_pitch;
  Index padded_patches;

  // In bytes.
  Index heads;
  Index turns;                   // Of the rotation.
  Index times;                   // Of the frames.
  std::array<Index, 4> regions;  // Of Scratch.
};

// At least what BeginVision() allocates, on any card. In `fast` that includes cuBLAS's workspace,
// which the backend then keeps, and shares with its other operations.
inline Index VisionBytes(const VisionWork& work, Precision precision) {
  constexpr Index kAlignments = 16 * kPlacementAlignment;
  const VisionSizes sizes(work, precision);
  Index bytes = sizes.heads + sizes.turns + sizes.times + kAlignments;
  for (const Index region : sizes.regions) bytes += region;
  return bytes + (precision == Precision::kFast ? kBlasWorkspaceBytes : 0);
}

}  // namespace kimi::cuda
