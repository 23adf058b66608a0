// What libkimi and its private module libkimi-mpi.so agree on. MPI libraries differ in their ABI,
// so only the module is built against one.
#pragma once

#include <memory>

#include "backend/host_channel.h"

namespace kimi {

struct MpiPlace {
  int rank;
  int size;
};

struct MpiModule {
  const char* id;  // As in CudaModule.

  // As JoinMpi() and LeaveMpi().
  Result<MpiPlace> (*join)() noexcept;
  void (*leave)() noexcept;

  // Called by all ranks of MPI's world, after they have joined.
  Result<std::unique_ptr<HostChannel>> (*open_channel)(Patience patience) noexcept;
};

}  // namespace kimi

// All that the module exports.
extern "C" KIMI_API const kimi::MpiModule* kimi_mpi_module() noexcept;
