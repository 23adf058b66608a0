#include "cuda/rendezvous.h"

#include <array>
#include <string>
#include <vector>

#include "base/status.h"
#include "cuda/watch.h"

namespace kimi::cuda {
namespace {

// What each rank tells all. The first rank of a communicator makes its id.
struct Greeting {
  NcclId stage;
  NcclId line;
  ErrorCode code;
  std::array<char, 508> message;  // Ends with NUL.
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
  Greeting own{};
  const Status prepared =
      CatchAll([&] { return failure.ok() ? Prepare(channel, options.grid, own) : failure; });
  own.code = prepared.code();
  prepared.message().copy(own.message.data(), own.message.size() - 1);

  std::vector<Greeting> all(channel.size());
  const Status gathered =
      channel.Gather(std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(std::span(all)));
  KIMI_RETURN_IF_ERROR(prepared);
  KIMI_RETURN_IF_ERROR(gathered);
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    if (all[rank].code == ErrorCode::kOk) continue;
    all[rank].message.back() = '\0';
    return Status(all[rank].code, "rank " + std::to_string(rank) + ": " + all[rank].message.data());
  }

  Result<Comms> comms = CatchAll([&] { return Join(channel, options, all); });
  if (!comms.ok()) channel.Abandon(comms.status());
  return comms;
}

}  // namespace kimi::cuda
