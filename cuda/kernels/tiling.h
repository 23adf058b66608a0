// How the tensor-core product cuts up its work. The host chooses, and the kernel follows.
#pragma once

#include <algorithm>
#include <numeric>

#include "backend/cuda_layout.h"
#include "cuda/kernels/product.h"

namespace kimi::cuda {

// The narrow kernel takes up to 8 rows of x and is built to stream weights. The wide one takes up
// to 64, and is built to keep the tensor cores busy.
enum class Width : std::uint8_t { kNarrow, kWide };

inline constexpr int kMaxStages = 4;
inline constexpr int kWideCopyLanes = 4;

// Tiles of 16 weight rows in a warp, and of 8 rows of x in a block.
constexpr int WeightTiles(Width width) { return width == Width::kNarrow ? 1 : 2; }
constexpr int RowTiles(Width width) { return width == Width::kNarrow ? 1 : 8; }

// A step's copies start at a multiple of this many bytes of a row, and so may start before it.
constexpr int CopyAlignment(Width width) { return width == Width::kNarrow ? kSectorBytes : 16; }

// How far before it, at most.
constexpr int MostLead(Index step_bytes, Width width) {
  return CopyAlignment(width) - static_cast<int>(std::gcd(step_bytes, CopyAlignment(width)));
}

// The columns that a warp multiplies between two barriers: whole blocks, in about 128 bytes, or
// half as many where shared memory is needed for x. With few bits a weight, x sets the limit.
constexpr int SliceCols(Encoding encoding, Width width) {
  const Layout layout = LayoutOf(encoding);
  const int bytes = width == Width::kNarrow ? 128 : 64;
  int cols = std::max(layout.block_cols, 2 * kGroupCols);
  while (layout.BytesFor(cols) < bytes && cols < 4 * bytes) cols *= 2;
  return cols;
}

// On an H100, wide blocks of eight warps are slower even where they fit.
constexpr int MaxWarps(Width width) { return width == Width::kNarrow ? 8 : 4; }

// How many of the largest blocks the registers of a multiprocessor must hold.
constexpr int LeastBlocks(Encoding encoding, Width width) {
  return width == Width::kWide ? 1 : LayoutOf(encoding).block_cols <= kGroupCols ? 3 : 2;
}

// The bytes of separate scales that go with a slice.
constexpr int SliceScaleBytes(Encoding encoding, Width width) {
  const Scaling scaling = LayoutOf(encoding).scaling;
  if (scaling.cols == 0) return 0;
  return static_cast<int>(CeilDiv(SliceCols(encoding, width), scaling.cols)) * scaling.bytes();
}

// A block's warps are `row_warps` deep in the outputs and `col_warps` wide in the columns. It makes
// passes over the columns, each for other outputs, a step of one slice for each warp at a time. The
// steps are staged in a ring in shared memory:
//
//   stage = rows of weights, rows of their scales, then rows of x unless those are resident
//
// After the ring come x if it is resident, and then the sums that warps exchange.
struct Tiling {
  Width width;
  int row_warps;
  int col_warps;
  int steps;       // In a pass.
  int passes;      // Of one tile and head,
  int blocks;      // which this many blocks share.
  int copy_lanes;  // Threads that copy one row of weights together.

  int stages;
  int weight_pitch;
  int scale_pitch;
  int scales_offset;  // In a stage.
  int x_pitch;
  int x_offset;  // In a stage, or if resident, in all.
  int stage_bytes;
  int sums_offset;
  int shared_bytes;

  constexpr int threads() const { return 32 * row_warps * col_warps; }
};

Tiling ChooseTiling(const Product& product, const Stream& stream);

}  // namespace kimi::cuda
