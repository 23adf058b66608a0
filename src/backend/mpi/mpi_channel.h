#pragma once

#include "backend/host_channel.h"

namespace kimi::mpi {

// On a copy of MPI's world, so that its messages never meet the application's.
Result<std::unique_ptr<HostChannel>> OpenChannel(Patience patience);

}  // namespace kimi::mpi
