// The kernels of Kimi Delta Attention.
//
// A chunk of tokens meets the incoming state S and its values V only linearly. With W, Q and K of
// [tokens, keys] and M of [tokens, tokens], all made from the chunk's queries, keys and gates:
//   R = V + W S,     S = diag(decay) S + K^T R,     O = Q S + M R
// So all chunks are prepared at once, and only the first two products are left to run in order.
#pragma once

#include <vector_types.h>

#include "backend/operations.h"
#include "cuda/stream.h"

namespace kimi::cuda {

inline constexpr int kKdaChunkRows = 16;

// Kimi's head size and taps, which all but the plainest kernel need.
inline constexpr int kKdaSize = 128;
inline constexpr int kKdaTaps = 4;

// A matrix of [tokens, kCols] as a sum of kTerms in bf16, each what those before it leave, rounded.
// A piece is eight tokens of one column, and so a row for LoadMatrices().
template <int kCols, int kTerms = 2>
struct KdaOperand {
  uint4 pieces[2 * kTerms][kCols];  // Of each term, tokens 0 to 7 and then 8 to 15.
};

// One prepared chunk of one head.
struct KdaChunk {
  KdaOperand<kKdaSize> probes;           // W
  KdaOperand<kKdaSize> queries;          // Q
  KdaOperand<kKdaSize> keys;             // K
  KdaOperand<kKdaChunkRows, 3> mixture;  // M, transposed.
  float decay[kKdaSize];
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

// Several sequences may take up to three launches, of which one does the work.
void LaunchKdaScan(Stream& stream, const KdaWork& work);

void LaunchKdaFinish(Stream& stream, const KdaWork& work);

}  // namespace kimi::cuda
