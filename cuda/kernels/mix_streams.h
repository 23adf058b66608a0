#pragma once

#include "backend/operations.h"
#include "cuda/stream.h"

namespace kimi::cuda {

void LaunchMixStreams(Stream& stream, const MixStreamsArgs& args);

}  // namespace kimi::cuda
