#include "backend/cpu/linear.h"

#include <algorithm>
#include <bit>

namespace kimi::cpu {

Index RowStep(const Matrix& weights, Index inputs) {
  if (inputs > 3) return kWidestPanel;
  // Streaming this much takes long enough that even hundreds of threads seldom claim tasks at once.
  constexpr std::uint64_t kTaskBytes = 128 << 10;
  return std::clamp<Index>(std::bit_floor(kTaskBytes / weights.row_bytes), 8, kTileCols);
}

Index InputSlices(const Team& team, const Matrix& weights, Index inputs) {
  constexpr Index kMostInputs = 512;  // Each tile of weights reads them all, from a near cache.
  const Index wanted = std::max(CeilDiv(4 * team.threads(), CeilDiv(weights.rows, kWidestPanel)),
                                CeilDiv(inputs, kMostInputs));
  return std::max<Index>(std::min(wanted, inputs / (2 * kManyInputs)), 1);
}

void MultiplyRows(const Kernels& kernels, const Matrix& weights, Index begin, Index end,
                  const Inputs& inputs, TileOutput output, const std::uint8_t* upcoming,
                  const Scratch& scratch) {
  float* out = output.out;
  output.tile = scratch.tile;
  output.rows = inputs.count;
  for (Index first = begin; first < end; first += kTileCols) {
    output.cols = std::min(kTileCols, end - first);
    output.out = out + first;
    const Index next = first + output.cols;
    kernels.multiply({weights, first, output.cols, inputs,
                      next < end ? weights.Row(next) : upcoming, scratch.tile, scratch.kernel});
    kernels.write_tile(output);
  }
}

void Multiply(Team& team, const Matrix& weights, const Inputs& inputs, float* out,
              bool accumulate) {
  const Index step = RowStep(weights, inputs.count);
  const Index slices = InputSlices(team, weights, inputs.count);
  // The slices' rows are laid end to end, so a range may cover several.
  const Index padded = RoundUp(NodeRows::Most(weights.rows, team.nodes()), step);
  const auto multiply = [&](Index node, Index begin, Index end, const Scratch& scratch) {
    const NodeRows own(weights.rows, node, team.nodes());
    for (Index start = begin / padded * padded; start < end; start += padded) {
      const InputSlice slice(inputs.count, start / padded, slices);
      MultiplyRows(team.kernels(), weights, own.begin + std::max<Index>(begin - start, 0),
                   std::min(own.begin + end - start, own.end),
                   inputs.Slice(slice.first, slice.count),
                   {.out = out + slice.first * weights.rows,
                    .out_stride = weights.rows,
                    .accumulate = accumulate},
                   nullptr, scratch);
    }
  };
  team.ForEachNodeRange(slices * padded, step, multiply);
}

}  // namespace kimi::cpu
