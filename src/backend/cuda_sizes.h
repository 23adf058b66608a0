// What the CUDA backend needs of a GPU's memory. This lies outside its module, so that a plan can
// be made for a GPU on a machine that has none.
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "backend/backend.h"
#include "backend/cuda_layout.h"
#include "backend/cuda_thresholds.h"

namespace kimi::cuda {

// Weights pass through two pinned buffers of this size.
inline constexpr Index kStageBytes = Index{8} << 20;

inline constexpr Index kBlasWorkspaceBytes = Index{32} << 20;

// A larger matrix is expanded in parts.
inline constexpr Index kMaxExpandedBytes = Index{128} << 20;

inline Index ScaleRows(const Matrix& matrix) {
  const ScaleGrid& grid = matrix.scales;
  return grid.data == nullptr ? 0 : CeilDiv(grid.first_row + matrix.rows, grid.tile_rows);
}

inline Index ScaleCols(const Matrix& matrix) {
  return CeilDiv(matrix.cols, matrix.scales.tile_cols);
}

// The placed view, but for its addresses.
inline Matrix PlacedShape(const Matrix& stored) {
  const Layout layout = LayoutOf(stored.encoding);
  Matrix placed = stored;
  placed.row_bytes = layout.RowBytes(stored.cols);
  if (stored.scales.data == nullptr) return placed;
  ScaleGrid& grid = placed.scales;
  if (!layout.scaling.widened()) {
    grid.row_bytes = RoundUp(ScaleCols(stored) * ScaleBytesOf(grid.type), 16);
    return placed;
  }
  placed.factor = 1;
  placed.curves = {};
  grid.type = ScaleType::kF32;
  grid.row_bytes = ScaleCols(stored) * layout.scaling.bytes();

  // A tile that spans the matrix may as well be a power of two, which kernels can shift by.
  const auto widen = [](Index& tile, Index extent) {
    if (tile >= extent)
      tile = static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(extent)));
  };
  widen(grid.tile_rows, grid.first_row + stored.rows);
  widen(grid.tile_cols, stored.cols);
  return placed;
}

inline Index PayloadBytes(const Matrix& placed) {
  return RoundUp(placed.rows * placed.row_bytes, kPlacementAlignment);
}

inline Index PlacedBytes(const Matrix& stored) {
  const Matrix placed = PlacedShape(stored);
  return PayloadBytes(placed) +
         RoundUp(ScaleRows(stored) * placed.scales.row_bytes, kPlacementAlignment);
}

// The tokens that attention has room to expand at a time. Each further slab costs a pass over the
// queries and the results, which a first step is spared.
inline Index SlabRoom(Index max_rows) {
  return std::clamp(RoundUp(max_rows, kPageTokens), kSlabTokens, kMostSlabTokens);
}

// Of the regions of Scratch.
inline std::array<Index, 4> RegionBytes(const ModelSpec& spec, Index max_rows,
                                        Precision precision) {
  const MlaSpec& mla = spec.mla;
  const MoeSpec& moe = spec.moe;
  const bool fast = precision == Precision::kFast;
  const Index size = fast ? 2 : 4;
  const Index hidden = AlignedWidth(spec.hidden_size);
  const Index dense = AlignedWidth(std::max(spec.dense_width, moe.shared_width));
  const Index expert = AlignedWidth(moe.expert_width);
  const Index per_head = AlignedWidth(std::max({mla.latent_dim, mla.nope_dim, mla.value_dim}));
  const Index routed = AlignedWidth(spec.RoutedSize());
  const Index widest = std::max({hidden, dense, routed, AlignedWidth(mla.query_rank),
                                 mla.heads * per_head, AlignedWidth(spec.kda.width())});

  // The matrices of all heads, and the router, are expanded whole.
  const Index tallest = std::max({widest, spec.vocab_size, mla.heads * (per_head + mla.rope_dim)});
  const Index expanded = std::max(
      {std::min(2 * widest * tallest, kMaxExpandedBytes), 2 * 8 * widest,
       2 * mla.heads * per_head * (AlignedWidth(mla.nope_dim) + AlignedWidth(mla.value_dim)),
       4 * moe.experts * hidden});
  return {fast ? max_rows * 2 * widest : 0,
          max_rows * size * std::max(dense, moe.experts_per_token * expert),
          max_rows * std::max({2 * 4 * dense, 4 * AlignedWidth(moe.experts),
                               moe.experts_per_token * std::max(size * routed, 2 * 4 * expert)}),
          fast && max_rows > kFewRows ? expanded : 0};
}

// At least what the backend's Reserve() allocates, on any card.
Index ScratchBound(const ModelSpec& spec, Index max_rows, Precision precision);

}  // namespace kimi::cuda
