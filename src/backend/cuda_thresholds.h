// The sizes that the CUDA backend's kernels and scratch memory are built around. Those that may
// differ from card to card are in cuda/tuning.h.
#pragma once

#include "base/numeric.h"

namespace kimi::cuda {

// Up to this many rows, a product streams its weights past all of them at once, and the router's
// applies its norm. It is the width of one tensor-core instruction.
inline constexpr Index kFewRows = 8;

// Up to this many rows, a product reads float32 and applies the norm before it. Above, that norm is
// fused with the rounding to bf16.
inline constexpr Index kFusedRows = 2;

// Up to this many rows, experts are not sorted: each choice is a product of its own.
inline constexpr Index kUnsortedRows = 1;

// Up to this many rows, a step is replayed as a graph. Its launches then depend on nothing but the
// arguments of its operations, and never on what is in the GPU's memory.
inline constexpr Index kGraphRows = 64;

// From this many rows of one sequence, attention expands its cache to keys and values, which costs
// 262,144 operations a token and head, to spend 640 instead of 2,176 on each row.
inline constexpr Index kExpandedAttentionRows = 171;

// It has room to expand this many tokens at a time, or more for a longer step, up to the second.
inline constexpr Index kSlabTokens = 4096;
inline constexpr Index kMostSlabTokens = 8192;

// How many blocks of up to 32 queries decode attention launches for each multiprocessor.
inline constexpr Index kDecodeBlocksPerMultiprocessor = 2;

// From this many rows of one sequence, KDA takes them in chunks on tensor cores, and not one by
// one.
inline constexpr Index kChunkedKdaRows = 16;

// The indexer scores as many rows at a time as this holds at the longest context.
inline constexpr Index kIndexScoreBytes = Index{256} << 20;

}  // namespace kimi::cuda
