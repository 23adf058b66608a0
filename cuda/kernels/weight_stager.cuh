// The copying of weights to shared memory, for the tensor-core product.
//
// A narrow warp's tile holds its outputs in order. A wide warp's hold them so that each lane
// computes neighbours: row g of its k-th eight rows is output n * g + k, where a lane has n
// outputs. If gated, the eights come from the two matrices in turn. A thread copies from the same
// place in every warp's rows, so it keeps one matrix and one offset for the whole kernel.
#pragma once

#include "cuda/kernels/decoders.cuh"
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
    const int shift = Log2(tiling.copy_lanes);
    const int row = threadIdx.x >> shift;
    const int eight = row % kWarpRows / 8;
    lane_ = threadIdx.x & (tiling.copy_lanes - 1);
    warp_ = row / kWarpRows;
    warp_stride_ = (blockDim.x >> shift) / kWarpRows;
    to_ = row * tiling.weight_pitch;
    const int k = product.gated ? eight / 2 : eight;
    output_ = kWidth == Width::kNarrow ? 8 * k + row % 8 : row % 8 * (WarpOutputs() / 8) + k;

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
    const int col_warps = kWidth == Width::kNarrow ? tiling_.col_warps : 1;
    const int first_slice = step * col_warps;
    const int slices = min(col_warps, (product_.cols() + kSlice - 1) / kSlice - first_slice);
    const int begin = first_slice * kSliceBytes - Lead(step, col_warps) + 16 * lane_;
    const int end = (first_slice + slices) * kSliceBytes;
    const int stride = 16 * tiling_.copy_lanes;

    std::uint32_t to = SharedAddress(stage) + to_;
#pragma unroll 1
    for (int warp = warp_; warp < tiling_.row_warps; warp += warp_stride_) {
      const int first_output = (pass * tiling_.row_warps + warp) * WarpOutputs();
      if (first_output >= product_.outputs) break;
      const int output = min(first_output + output_, product_.outputs - 1);
      const Bytes row = data_ + Index{output} * row_bytes_;
      std::uint32_t piece = to + 16 * lane_;
      int at = begin;
#pragma unroll 1
      for (; at < min(end, row_bytes_); at += stride, piece += stride)
        CopyAsync<16>(piece, row + at);
#pragma unroll 1
      for (; at < end; at += stride, piece += stride) CopyAsync<16>(piece, row, 0);
      if constexpr (kScaleBytes > 0) {
        if (lane_ < slices) {
          CopyAsync<kScaleBytes>(to + tiling_.scales_offset + lane_ * kScaleBytes,
                                 ScalesOf(output, first_slice + lane_));
        }
      }
      to += warp_stride_ * kWarpRows * tiling_.weight_pitch;
    }
  }

 private:
  static constexpr int kWarpRows = 16 * WeightTiles(kWidth);

  __device__ int WarpOutputs() const { return product_.gated ? kWarpRows / 2 : kWarpRows; }

  __device__ Bytes ScalesOf(int output, int slice) const {
    const int row = first_scaled_row_ + output;
    if constexpr (LayoutOf(kOf).scale_cols == kGroupCols) {
      return scales_ + Index{row} * scale_row_bytes_ + slice * kScaleBytes;
    } else {
      return scales_ + Index{row >> tile_row_shift_} * scale_row_bytes_ +
             (slice * kSlice >> tile_col_shift_) * kScaleBytes;
    }
  }

  const Product& product_;
  const Tiling& tiling_;
  int lane_;         // Among the threads that copy a row.
  int warp_;         // The first warp whose rows this thread copies,
  int warp_stride_;  // and the distance to the next.
  int to_;           // Where its first row lies in a stage.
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
