#pragma once

#include "backend/operations.h"
#include "cuda/stream.h"

namespace kimi::cuda {

// Attention between its two products, in float32, for any widths and either type of cache.
// `absorbed` holds the queries times key_up, and `mixed` gets what value_up is to be applied to.
// Both are [rows, heads, latent].
void LaunchMlaPlain(Stream& stream, const MlaAttendArgs& args, const float* absorbed, float* mixed);

}  // namespace kimi::cuda
