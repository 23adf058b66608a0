#include "cuda/rendezvous.h"

#include <algorithm>
#include <vector>

#include "base/status.h"
#include "cuda/confer.h"
#include "cuda/watch.h"

namespace kimi::cuda {
namespace {

// What each rank tells all. The first rank of a communicator makes its id.
struct Greeting {
  NcclId stage;
  NcclId line;
  bool peer_sums;
};

Status Prepare(const Channel& channel, const Grid& grid, Greeting& greeting) {
  if (grid.width < 1 || grid.size() != channel.size() || grid.rank != channel.rank()) {
    return {ErrorCode::kInvalidArgument, "the grid of ranks is not that of the channel"};
  }
  KIMI_RETURN_IF_ERROR(LoadNccl());
  if (HasStage(grid) && grid.place() == 0) {
    KIMI_ASSIGN_OR_RETURN(greeting.stage, CreateNcclId());
  }
  if (grid.stages > 1 && grid.last_stage()) {
    KIMI_ASSIGN_OR_RETURN(greeting.line, CreateNcclId());
  }
  return {};
}

Result<Comms> Join(const Channel& channel, const NcclOptions& options,
                   const std::vector<Greeting>& greetings) {
  const auto join = [&](std::unique_ptr<NcclComm>& comm, const NcclId& id, int rank, int size) {
    KIMI_ASSIGN_OR_RETURN(comm, NcclComm::Start(id, rank, size));
    return Watch(options.patience, &channel).UntilReady(*comm);
  };
  const Grid& grid = options.grid;
  Comms comms;
  if (HasStage(grid)) {
    const NcclId& id = greetings[grid.RankOf(grid.stage(), 0)].stage;
    KIMI_RETURN_IF_ERROR(join(comms.stage, id, grid.place(), grid.width));
  }
  if (grid.stages > 1) {
    const NcclId& id = greetings[grid.place()].line;
    KIMI_RETURN_IF_ERROR(join(comms.line, id, grid.rank / grid.width, grid.stages));
  }
  return comms;
}

}  // namespace

Result<Comms> Rendezvous(Channel& channel, const NcclOptions& options, const Status& failure) {
  const auto prepare = [&](Greeting& own) {
    own.peer_sums = options.peer_sums;
    return failure.ok() ? Prepare(channel, options.grid, own) : failure;
  };
  KIMI_ASSIGN_OR_RETURN(const std::vector<Greeting> all, Confer<Greeting>(channel, prepare));
  if (std::ranges::count(all, options.peer_sums, &Greeting::peer_sums) != std::ssize(all)) {
    return Status(ErrorCode::kInvalidArgument,
                  "only some of the ranks ask for sums through the peers' memory");
  }

  Result<Comms> comms = CatchAll([&] { return Join(channel, options, all); });
  if (!comms.ok()) channel.Abandon(comms.status());
  return comms;
}

}  // namespace kimi::cuda
