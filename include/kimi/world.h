// For a model that is split among processes. In one process, none of this is needed.
#pragma once

#include <cstddef>
#include <string>

#include "kimi/common.h"
#include "kimi/result.h"

namespace kimi {

/// The processes that hold a model together, and which of them this is. Rank 0 calls Model::Open()
/// and uses the model as ever. Each of the others calls Model::Follow().
struct World {
  std::size_t rank = 0;
  std::size_t size = 1;

  /// Empty: the ranks are those of MPI's world, as JoinMpi() gives them. Otherwise each has a GPU,
  /// and they meet through NCCL alone: this is what NewNcclId() gave rank 0. It serves one model.
  std::string nccl_id;
};

/// Loads MPI, and starts it unless the application has, which must then be with
/// MPI_THREAD_MULTIPLE. An MPI library may itself change the environment as it starts, and print or
/// end the process if it cannot.
KIMI_API Result<World> JoinMpi();

/// Ends MPI if JoinMpi() started it, as launchers expect. Call it last, on the thread that joined.
/// It waits for the other ranks; so it does nothing if one has been lost, or a model still has
/// them.
KIMI_API void LeaveMpi() noexcept;

/// Text for World::nccl_id, which the application's own launcher carries to the other ranks.
KIMI_API Result<std::string> NewNcclId();

}  // namespace kimi
