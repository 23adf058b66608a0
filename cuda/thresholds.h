// The sizes at which the backend changes from one kernel to another.
#pragma once

#include "base/numeric.h"

namespace kimi::cuda {

// Up to this many rows, a product streams its weights past all of them at once, and the router and
// norms run inside their neighbours. It is the width of one tensor-core instruction.
inline constexpr Index kFewRows = 8;

// From this many rows, expanding quantised dense weights to bf16 for cuBLAS pays.
inline constexpr Index kExpandRows = 256;

// Up to this many rows, experts are not sorted: each choice is a product of its own.
inline constexpr Index kUnsortedRows = 1;

// Up to this many rows an expert, on average, experts use the kernel for few rows.
inline constexpr Index kFewRowsPerExpert = 4;

// Up to this many rows, a step is replayed as a graph. Its launches then depend on nothing but the
// arguments of its operations, and never on what is in the GPU's memory.
inline constexpr Index kGraphRows = 64;

}  // namespace kimi::cuda
