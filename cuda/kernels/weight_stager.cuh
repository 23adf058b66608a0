// The copying of weights to shared memory, for the tensor-core product.
//
// A narrow warp's tile holds its outputs in order. A wide warp's hold them so that each lane
// computes neighbours: row g of its k-th eight rows is output n * g + k, where a lane has n
// outputs. If gated, the eights come from the two matrices in turn. A thread copies from the same
// place in every warp's rows, so it keeps one matrix and one offset for the whole kernel.
#pragma once

#include "cuda/kernels/decoders/decoder.cuh"
#include "cuda/kernels/product.cuh"
#include "cuda/kernels/tiling.h"

namespace kimi::cuda {

__device__ inline int Log2(int power_of_two) { return 31 - __clz(power_of_two); }

template <Encoding kOf, Width kWidth>
class WeightStager {
 public:
  static constexpr int kSlice = SliceCols(kOf, kWidth);
  static constexpr int kSliceBytes = LayoutOf(kOf).BytesFor(kSlice);
  static constexpr int kScaleBytes = SliceScaleBytes(kOf, kWidth);

  // How far into a staged row the step begins.
  __device__ static int Lead(int step, int col_warps) {
    constexpr unsigned kAlignment = CopyAlignment(kWidth);
    return kSliceBytes % kAlignment == 0 ? 0 : step * col_warps * kSliceBytes % kAlignment;
  }

  __device__ WeightStager(const Product& product, const Tiling& tiling, const ExpertTile& tile,
                          int head)
      : product_(product), tiling_(tiling) {
    const int shift = Log2(CopyLanes());
    const int row = threadIdx.x >> shift;
    const int eight = row % kWarpRows / 8;
    lane_ = threadIdx.x & (CopyLanes() - 1);
    warp_ = row / kWarpRows;
    warp_stride_ = (blockDim.x >> shift) / kWarpRows;
    row_ = row;
    const int k = product.gated ? eight / 2 : eight;
    output_ = kNarrow ? 8 * k + row % 8 : row % 8 * (WarpOutputs() / 8) + k;

    const Matrix matrix = MatrixOf(product, tile, product.gated && eight % 2 != 0);
    const int first_row = product.first_row + head * product.head_stride;
    data_ = matrix.Row(first_row);
    row_bytes_ = static_cast<int>(matrix.row_bytes);
    scales_ = matrix.scales.data;
    scale_row_bytes_ = static_cast<int>(matrix.scales.row_bytes);
    first_scaled_row_ = first_row + static_cast<int>(matrix.scales.first_row);
    tile_row_shift_ = Log2(static_cast<int>(matrix.scales.tile_rows));
    tile_col_shift_ = Log2(static_cast<int>(matrix.scales.tile_cols));
  }

  // Starts the copies of one step. What lies past the end of a row becomes zero.
  __device__ void Stage(int pass, int step, const std::uint8_t* stage) const {
    const int col_warps = kNarrow ? tiling_.col_warps : 1;
    const int first_slice = step * col_warps;
    const int slices =
        kNarrow ? min(col_warps, (product_.cols() + kSlice - 1) / kSlice - first_slice) : 1;
    const int begin = first_slice * kSliceBytes - Lead(step, col_warps) + 16 * lane_;
    const int end = (first_slice + slices) * kSliceBytes;
    const int stride = 16 * CopyLanes();
    const auto output_of = [&](int turn) {
      const int warp = pass * tiling_.row_warps + warp_ + turn * warp_stride_;
      return min(warp * WarpOutputs() + output_, product_.outputs - 1);
    };
    const auto place_of = [&](int turn, int pitch) {
      return SharedAddress(stage) + (row_ + turn * warp_stride_ * kWarpRows) * pitch;
    };
    const auto copy_scales = [&](int turn, int piece) {
      if constexpr (kScaleBytes > 0) {
        CopyAsync<kScalePieceBytes>(
            place_of(turn, tiling_.scale_pitch) + tiling_.scales_offset + piece * kScalePieceBytes,
            ScalesOf(output_of(turn), first_slice * kScalePieces + piece));
      }
    };
    const auto copy_rows = [&](bool whole) {
#pragma unroll(kNarrow ? 1 : kWideCopyLanes)
      for (int turn = 0; turn < Turns(); ++turn) {
        const Bytes row = data_ + Index{output_of(turn)} * row_bytes_;
        const std::uint32_t to = place_of(turn, tiling_.weight_pitch) + 16 * lane_;
#pragma unroll
        for (int i = 0; i < kMostPieces; ++i) {
          const int at = begin + i * stride;
          const bool inside = whole || at < row_bytes_;
          if (at < end) CopyAsync<16>(to + i * stride, inside ? row + at : row, inside ? 16 : 0);
        }
        if (kNarrow && lane_ < slices * kScalePieces) copy_scales(turn, lane_);
      }
    };
    end <= row_bytes_ ? copy_rows(true) : copy_rows(false);
    if (!kNarrow) copy_scales(lane_, 0);
  }

 private:
  static constexpr bool kNarrow = kWidth == Width::kNarrow;
  static constexpr int kWarpRows = 16 * WeightTiles(kWidth);

  // Of 16 bytes, that a thread copies from a row. Narrow, there are at least two lanes to a slice.
  static constexpr int kMostPieces =
      CeilDiv(MostLead(kSliceBytes, kWidth) + kSliceBytes, 16 * (kNarrow ? 2 : kWideCopyLanes));

  // A slice's scales are copied at once, or if they are of tiles, by a thread each.
  static constexpr int kScalePieceBytes =
      LayoutOf(kOf).scaling.kind == Scaling::kStrips ? kScaleBytes : LayoutOf(kOf).scaling.bytes();
  static constexpr int kScalePieces = kScaleBytes / kScalePieceBytes;
  static_assert(kScalePieces <= (kNarrow ? 2 : 1));

  __device__ int CopyLanes() const { return kNarrow ? tiling_.copy_lanes : kWideCopyLanes; }

  // The rows that a thread copies from.
  __device__ int Turns() const {
    return kNarrow ? tiling_.row_warps >> Log2(warp_stride_) : kWideCopyLanes;
  }

  __device__ int WarpOutputs() const { return product_.gated ? kWarpRows / 2 : kWarpRows; }

  // A piece past the end of the row repeats the last tile.
  __device__ Bytes ScalesOf(int output, int piece) const {
    const int row = first_scaled_row_ + output;
    if constexpr (LayoutOf(kOf).scaling.kind == Scaling::kStrips) {
      return scales_ + Index{row} * scale_row_bytes_ + piece * kScalePieceBytes;
    } else {
      int col = piece * (kSlice / kScalePieces);
      if constexpr (kScalePieces > 1) col = min(col, product_.cols() - 1);
      return scales_ + Index{row >> tile_row_shift_} * scale_row_bytes_ +
             (col >> tile_col_shift_) * kScalePieceBytes;
    }
  }

  const Product& product_;
  const Tiling& tiling_;
  int lane_;         // Among the threads that copy a row.
  int warp_;         // The first warp whose rows this thread copies,
  int warp_stride_;  // and the distance to the next.
  int row_;          // Its first row in a stage.
  int output_;       // Which of a warp's outputs that row is for.
  Bytes data_;
  int row_bytes_;
  Bytes scales_;
  int scale_row_bytes_;
  int first_scaled_row_;
  int tile_row_shift_;
  int tile_col_shift_;
};

}  // namespace kimi::cuda
