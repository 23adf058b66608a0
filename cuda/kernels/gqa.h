#pragma once

#include "backend/operations.h"
#include "cuda/stream.h"

namespace kimi::cuda {

void Launch(Stream& stream, const GqaAppendArgs& args);
void Launch(Stream& stream, const GqaAttendArgs& args);

}  // namespace kimi::cuda
