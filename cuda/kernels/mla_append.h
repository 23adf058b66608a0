#pragma once

#include "backend/operations.h"
#include "cuda/stream.h"

namespace kimi::cuda {

// The whole operation in one launch, for any widths and either type of cache.
void LaunchMlaAppend(Stream& stream, const MlaAppendArgs& args);

}  // namespace kimi::cuda
