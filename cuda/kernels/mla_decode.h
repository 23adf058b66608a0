#pragma once

#include <cstdint>

#include "backend/operations.h"
#include "cuda/stream.h"

namespace kimi::cuda {

// The most rows in one call.
inline constexpr Index kMlaDecodeRows = 128;

bool MlaDecodeCovers(const MlaSpec& spec);
Index MlaDecodeScratchBytes(const Gpu& gpu, const MlaSpec& spec, Index max_rows);

// Attention between its two products, on tensor cores, over a bf16 or FP8 cache. `absorbed` holds
// the queries times key_up, and `mixed` gets what value_up is to be applied to. Both are
// [rows, heads, latent] in bf16.
//
// The launches do not depend on what the batch points to; `rows_per_sequence` is only a hint. The
// kernel just before them must not write the cache or the batch, which they start to read while it
// runs.
void LaunchMlaDecode(Stream& stream, const MlaAttendArgs& args, Index rows_per_sequence,
                     const std::uint16_t* absorbed, void* scratch, std::uint16_t* mixed);

}  // namespace kimi::cuda
