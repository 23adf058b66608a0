// What a rank does to keep to its share of a layer.
#pragma once

#include "backend/communicator.h"
#include "cuda/stream.h"

namespace kimi::cuda {

void Launch(Stream& stream, const ZeroArgs& args);
void Launch(Stream& stream, const KeepExpertsArgs& args);

}  // namespace kimi::cuda
