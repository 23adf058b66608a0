#pragma once

#include <memory>

#include "backend/cuda_module.h"

namespace kimi::cuda {

// A Channel through a NCCL communicator of its own. Waits for all ranks, each with another GPU.
// The others learn of Abandon() when their patience ends, even in the same process.
Result<std::unique_ptr<Channel>> OpenNcclChannel(int gpu, const NcclId& id, int rank, int size,
                                                 Patience patience);

}  // namespace kimi::cuda
