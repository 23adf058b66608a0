// The product of a few rows with a piece of one head's key_up or value_up, on tensor cores. The
// piece waits in shared memory as it is stored, and ldmatrix turns it if need be.
#pragma once

#include "backend/cuda_thresholds.h"
#include "cuda/kernels/mla_heads.h"
#include "cuda/kernels/mla_tiles.cuh"

namespace kimi::cuda {

// A warp for each 16 outputs of the largest piece.
inline constexpr int kHeadThreads = kMostPieceSide / 16 * kWarp;

class HeadPiece {
 public:
  // Cuts each head's matrix, which is BF16, into pieces of `outputs` by `inputs`. Those at its ends
  // are filled up with zeros.
  HeadPiece(const HeadMatrices& matrices, Index outputs, Index inputs)
      : first_(matrices.stored.data + matrices.first_row * matrices.stored.row_bytes),
        head_bytes_(matrices.head_stride * matrices.stored.row_bytes),
        row_bytes_(matrices.stored.row_bytes),
        stored_rows_(static_cast<int>(matrices.head_rows)),
        stored_cols_(static_cast<int>(matrices.stored.cols)),
        outputs_(static_cast<int>(RoundUp(outputs, 16))),
        inputs_(static_cast<int>(RoundUp(inputs, 16))),
        transposed_(matrices.transposed) {}
  HeadPiece() = default;

  constexpr int outputs() const { return outputs_; }
  constexpr int inputs() const { return inputs_; }
  constexpr int shared_bytes() const { return Rows() * Pitch(); }

  // All of a block of kHeadThreads starts the copies of one piece, as one group.
  __device__ void Fetch(std::uint32_t shared, int head, int first_output, int first_input) const {
    const int first_row = transposed_ ? first_input : first_output;
    const int first_col = transposed_ ? first_output : first_input;
    const std::uint8_t* matrix = first_ + head * head_bytes_;
    const unsigned chunks = Cols() / kChunkColumns;
#pragma unroll 2
    for (unsigned i = threadIdx.x; i < Rows() * chunks; i += kHeadThreads) {
      const int row = first_row + i / chunks;
      const int col = first_col + i % chunks * kChunkColumns;
      const bool inside = row < stored_rows_ && col < stored_cols_;
      CopyAsync<kChunkBytes>(shared + i / chunks * Pitch() + i % chunks * kChunkBytes,
                             inside ? matrix + row * row_bytes_ + 2 * col : matrix,
                             inside ? kChunkBytes : 0);
    }
    CommitCopies();
  }

  // All of the block waits for the piece, and each warp takes 16 outputs. pair(i) gives inputs i
  // and i + 1 of row lane / 4 in bf16, or 0 past their end, and store(row, output, sum) is called
  // for all of kFewRows rows.
  template <typename Pair, typename Store>
  __device__ __forceinline__ void Multiply(std::uint32_t shared, const Pair& pair,
                                           const Store& store) const {
    static_assert(kFewRows == 8);
    constexpr int kSteps = kMostPieceSide / 16;
    const int lane = threadIdx.x % kWarp;
    const int first = threadIdx.x / kWarp * 16;
    const bool idle = first >= outputs_;
    std::uint32_t x[2 * kSteps] = {};
    if (!idle) {
#pragma unroll
      for (int i = 0; i < 2 * kSteps; ++i) x[i] = pair(8 * i + lane % 4 * 2);
    }
    WaitForCopies<0>();
    __syncthreads();
    if (idle) return;

    const int output = first + (lane & 8);
    const int input = lane / 16 * 8;
    shared += transposed_ ? (input + lane % 8) * Pitch() + 2 * output
                          : (output + lane % 8) * Pitch() + 2 * input;
    float sums[4] = {};
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      if (16 * step >= inputs_) break;
      std::uint32_t weights[4];
      if (transposed_) {
        LoadMatrices<true>(weights, shared + 16 * step * Pitch());
      } else {
        LoadMatrices(weights, shared + 32 * step);
      }
      Mma(sums, weights, x[2 * step], x[2 * step + 1]);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) store(lane % 4 * 2 + i % 2, first + lane / 4 + i / 2 * 8, sums[i]);
  }

 private:
  constexpr int Rows() const { return transposed_ ? inputs_ : outputs_; }
  constexpr int Cols() const { return transposed_ ? outputs_ : inputs_; }

  // An odd number of chunks, so that eight rows meet no bank twice.
  constexpr int Pitch() const { return 2 * Cols() + kChunkBytes; }

  const std::uint8_t* first_ = nullptr;
  Index head_bytes_ = 0;
  Index row_bytes_ = 0;
  int stored_rows_ = 0;
  int stored_cols_ = 0;
  int outputs_ = 0;
  int inputs_ = 0;
  bool transposed_ = false;
};

}  // namespace kimi::cuda
