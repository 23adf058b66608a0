#pragma once

#include <cstdint>

#include "backend/operations.h"
#include "cuda/stream.h"

namespace kimi::cuda {

// The whole operation in one launch, for any widths and any type of cache.
void LaunchMlaAppend(Stream& stream, const MlaAppendArgs& args);

// Sets `absorbed`, which is [rows, heads, latent] in bf16, to the queries times key_up: for up to
// kFewRows rows, and a matrix that SuitsPieces(). The same launch does `append`, unless that is
// null. It has the same queries.
void LaunchMlaAbsorb(Stream& stream, const MlaAttendArgs& args, std::uint16_t* absorbed,
                     const MlaAppendArgs* append);

}  // namespace kimi::cuda
