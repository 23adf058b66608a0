#pragma once

#include <cstdint>

#include "backend/operations.h"
#include "cuda/kernels/mla_combine.h"
#include "cuda/stream.h"

namespace kimi::cuda {

// The most rows in one call.
inline constexpr Index kMlaDecodeRows = 128;

bool MlaDecodeCovers(const MlaSpec& spec);
Index MlaDecodeScratchBytes(const Gpu& gpu, const MlaSpec& spec, Index max_rows);

// Attention between its two products, on tensor cores, over a bf16 or FP8 cache.
//
// The launch does not depend on what the batch points to. It starts to read the batch and the cache
// while the kernel before it runs, which must write neither, except as `appending` says.
struct MlaDecodeArgs {
  MlaAttendArgs attend;
  Index rows_per_sequence;        // Only a hint.
  bool appending;                 // That kernel caches the batch's own rows, at most kFewRows.
  const std::uint16_t* absorbed;  // The queries times key_up: [rows, heads, latent] in bf16.
  void* scratch;
};

// The results lie in the scratch memory, and are yet to be merged.
MlaPartials LaunchMlaDecode(Stream& stream, const MlaDecodeArgs& args);

}  // namespace kimi::cuda
