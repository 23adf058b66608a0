// The kernels of Kimi Delta Attention.
//
// A chunk of tokens meets the incoming state S only linearly. With W, Q and K of [tokens, keys],
// and U0 and O0 of [tokens, values], all made from the chunk alone:
//   U = U0 + W S,     O = O0 + Q S,     S = diag(decay) S + K^T U
// So all chunks are prepared at once, and only these three products are left to run in order.
#pragma once

#include <vector_types.h>

#include "backend/operations.h"
#include "cuda/stream.h"

namespace kimi::cuda {

inline constexpr int kKdaChunkRows = 16;

// Kimi's head size and taps, which all but the plainest kernel need.
inline constexpr int kKdaSize = 128;
inline constexpr int kKdaTaps = 4;

// One prepared chunk of one head. A uint4 is a lane's two registers of a right operand of Mma(),
// and then the two of what rounding to bf16 has left over.
struct KdaChunk {
  struct Operands {
    uint4 probes[kKdaSize / 16][4][32];  // By 16 keys: 8 tokens of W, the other 8, and so for Q.
    uint4 keys[kKdaSize / 8][32];        // K, by 8 keys.
    float decay[kKdaSize];
  };

  Operands operands;
  float values[kKdaChunkRows][kKdaSize];  // U0, which the scan replaces by Q S. O0 is in `out`.
};

// Sequences of at least kChunkedKdaRows rows take chunks, in order and as long as there are enough.
// The others go token by token. Every block works out for itself which are which.
struct KdaWork {
  KdaArgs args;
  KdaChunk* chunks;  // [most_chunks, heads]
  int most_chunks = 0;
};

constexpr bool HasKimiSizes(const KdaSpec& spec) {
  return spec.head_dim == kKdaSize && spec.taps == kKdaTaps;
}

void LaunchKdaSteps(Stream& stream, const KdaWork& work);

void LaunchKdaPrepare(Stream& stream, const KdaWork& work);
void LaunchKdaScan(Stream& stream, const KdaWork& work);
void LaunchKdaFinish(Stream& stream, const KdaWork& work);

}  // namespace kimi::cuda
