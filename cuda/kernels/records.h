#pragma once

#include "backend/operations.h"
#include "cuda/stream.h"

namespace kimi::cuda {

void Launch(Stream& stream, const CopyRecordsArgs& args);

}  // namespace kimi::cuda
