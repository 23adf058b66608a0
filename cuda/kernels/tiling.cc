#include "cuda/kernels/tiling.h"

#include <bit>

#include "backend/cuda_thresholds.h"
#include "cuda/tuning.h"

namespace kimi::cuda {
namespace {

constexpr int kSharedBudget = kMaxSharedBytes - 2048;  // The rest is for static arrays.
constexpr int kResidentBytes = 40 * 1024;

// The least pitch from `bytes` at which rows fall into different banks, if four lanes read
// `lane_bytes` each from a row.
int ConflictFreePitch(Index bytes, int lane_bytes) {
  const int skew = 4 * lane_bytes;
  return static_cast<int>(RoundUp(bytes - skew, 2 * skew) + skew);
}

// Where arithmetic is the limit, more blocks on a multiprocessor hide more than a longer ring does.
int BestStages(Encoding encoding, Width width) {
  return width == Width::kNarrow && IsFloat(encoding) ? kMaxStages : 2;
}

// Lays out shared memory for the given warps, with as many stages as fit, which may be too few.
Tiling Arrange(const Product& product, Width width, int row_warps, int col_warps) {
  const Encoding encoding = product.weights.encoding;
  const Layout layout = LayoutOf(encoding);
  const int step_cols = col_warps * SliceCols(encoding, width);
  const bool resident = product.x.element == Element::kF32;
  const int x_rows =
      width == Width::kNarrow ? std::min(product.tile_rows, product.rows) : product.tile_rows;
  Tiling tiling{.width = width, .row_warps = row_warps, .col_warps = col_warps};
  tiling.steps = static_cast<int>(CeilDiv(product.cols(), step_cols));
  const int warp_outputs = WeightTiles(width) * (product.gated ? 8 : 16);
  tiling.passes = static_cast<int>(CeilDiv(product.outputs, row_warps * warp_outputs));

  const Index step_bytes = layout.BytesFor(step_cols);
  tiling.weight_pitch =
      ConflictFreePitch(MostLead(step_bytes, width) + step_bytes, layout.lane_bytes);
  const int scale_bytes = col_warps * SliceScaleBytes(encoding, width);
  tiling.scale_pitch = scale_bytes == 0 ? 0 : ConflictFreePitch(RoundUp(scale_bytes, 16), 4);
  const int warp_rows = 16 * WeightTiles(width);
  tiling.copy_lanes = width == Width::kNarrow
                          ? std::clamp(8, 2 * col_warps, tiling.threads() / warp_rows)
                          : kWideCopyLanes;

  tiling.scales_offset = row_warps * warp_rows * tiling.weight_pitch;
  const int weight_bytes = tiling.scales_offset + row_warps * warp_rows * tiling.scale_pitch;
  tiling.x_pitch = ConflictFreePitch(
      2 * (resident ? RoundUp(product.cols(), SliceCols(encoding, width)) : step_cols),
      layout.sharing == Sharing::kGroups ? 8 : 2 * layout.run);
  const int x_bytes = x_rows * tiling.x_pitch;
  const int sums_bytes = col_warps > 1 ? tiling.threads() * 16 : 0;
  tiling.stage_bytes = weight_bytes + (resident ? 0 : x_bytes);
  const int fixed_bytes = sums_bytes + (resident ? x_bytes : 0);
  tiling.stages =
      std::min((kSharedBudget - fixed_bytes) / tiling.stage_bytes, BestStages(encoding, width));
  tiling.x_offset = resident ? tiling.stages * tiling.stage_bytes : weight_bytes;
  tiling.shared_bytes = tiling.stages * tiling.stage_bytes + fixed_bytes;
  tiling.sums_offset = tiling.shared_bytes - sums_bytes;
  return tiling;
}

// Warps split the columns, which makes many small blocks of a small matrix and long runs of a row.
// They split them less where x would crowd the weights out of the ring, or where a step of one row
// of x has more pieces of 16 bytes than the block has threads to stage them.
Tiling ArrangeNarrow(const Product& product) {
  const int slice_cols = SliceCols(product.weights.encoding, Width::kNarrow);
  const auto slices = static_cast<unsigned>(CeilDiv(product.cols(), slice_cols));
  for (int warps = MaxWarps(Width::kNarrow);; warps /= 2) {
    for (int col_warps = std::min<int>(warps, std::bit_floor(slices)); col_warps > 0;
         col_warps /= 2) {
      const Tiling tiling = Arrange(product, Width::kNarrow, warps / col_warps, col_warps);
      if (product.x.element != Element::kF32 && col_warps * slice_cols > 8 * tiling.threads()) {
        continue;
      }
      if (tiling.stages >= std::min(BestStages(product.weights.encoding, Width::kNarrow), 3))
        return tiling;
    }
  }
}

Tiling ArrangeWide(const Product& product) {
  return Arrange(product, Width::kWide, MaxWarps(Width::kWide), 1);
}

}  // namespace

bool TakesFloats(Index tile_rows, Index cols) {
  return tile_rows <= kFusedRows && 2 * tile_rows * cols <= kResidentBytes;
}

int MaxTileRows(Encoding encoding) {
  Product product{.weights = {.encoding = encoding, .cols = 1},
                  .x = {.element = Element::kBf16},
                  .tile_rows = 8 * RowTiles(Width::kWide)};
  while (ArrangeWide(product).stages < 2) product.tile_rows -= 8;
  return product.tile_rows;
}

Tiling ChooseTiling(const Product& product, const Stream& stream) {
  const ProductsTuning& tuning = stream.tuning().products;
  Tiling tiling = product.tile_rows <= 8 ? ArrangeNarrow(product) : ArrangeWide(product);
  const Index passes = Index{tiling.passes} * product.tiles() * product.heads;
  const Index per_block =
      std::min(CeilDiv(passes, tuning.least_blocks * stream.gpu().multiprocessors),
               CeilDiv(tuning.block_steps, tiling.steps));
  tiling.blocks = static_cast<int>(CeilDiv(tiling.passes, per_block));
  return tiling;
}

}  // namespace kimi::cuda
