#include "kimi/world.h"

#include "backend/modules.h"
#include "engine/ranks/peers.h"

namespace kimi {

Result<World> JoinMpi() {
  return CatchAll([]() -> Result<World> {
    KIMI_ASSIGN_OR_RETURN(const MpiModule* mpi, LoadMpiModule());
    KIMI_ASSIGN_OR_RETURN(const MpiPlace place, mpi->join());
    return World{static_cast<std::size_t>(place.rank), static_cast<std::size_t>(place.size)};
  });
}

void LeaveMpi() noexcept {
  std::ignore = CatchAll([] {
    if (const MpiModule* mpi = LoadedMpiModule()) mpi->leave();
    return Status();
  });
}

Result<std::string> NewNcclId() { return CatchAll(CreateNcclId); }

}  // namespace kimi
