#pragma once

#include <memory>

#include "backend/cuda_module.h"
#include "cuda/nccl_comm.h"

namespace kimi::cuda {

// A stage of one rank needs no communicator, but the only rank has one, so one card can check NCCL.
constexpr bool HasStage(const Grid& grid) { return grid.width > 1 || grid.stages == 1; }

struct Comms {
  std::unique_ptr<NcclComm> stage;  // Numbered by Grid::place(). Null unless HasStage().
  std::unique_ptr<NcclComm> line;   // The same place in each stage, from the last. Null with one.
};

// Called by all ranks of `channel`, with their GPUs current. If one has a `failure`, or cannot load
// NCCL, all return that before any waits in NCCL. A later failure abandons the channel.
Result<Comms> Rendezvous(Channel& channel, const NcclOptions& options, const Status& failure);

}  // namespace kimi::cuda
