// The entry point of libkimi-mpi.so.

#include "backend/mpi/mpi_channel.h"
#include "backend/mpi/wire.h"
#include "backend/mpi_module.h"
#include "base/status.h"

namespace kimi::mpi {
namespace {

// MPI starts and ends once in a process.
std::mutex mutex;
bool started_here = false;

bool Holds(int (*query)(int*)) {
  int flag = 0;
  return query(&flag) == MPI_SUCCESS && flag != 0;
}

Status CheckRunning() {
  if (!Holds(MPI_Initialized) || Holds(MPI_Finalized)) {
    return {ErrorCode::kFailedPrecondition,
            "MPI is not running: it has ended, or was never joined; or else give an NCCL id"};
  }
  int level = 0;
  if (MPI_Query_thread(&level) == MPI_SUCCESS && level == MPI_THREAD_MULTIPLE) return {};
  return {ErrorCode::kFailedPrecondition,
          "MPI was started without MPI_THREAD_MULTIPLE, which libkimi needs"};
}

Result<MpiPlace> Join() {
  const std::lock_guard lock(mutex);
  if (!Holds(MPI_Initialized)) {
    int level = 0;
    if (MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level) != MPI_SUCCESS) {
      return Status(ErrorCode::kDeviceFailure, "MPI does not start");
    }
    started_here = true;
  }
  KIMI_RETURN_IF_ERROR(CheckRunning());
  MpiPlace place{};
  MPI_Comm_rank(MPI_COMM_WORLD, &place.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &place.size);
  return place;
}

void Leave() noexcept {
  const std::lock_guard lock(mutex);
  if (started_here && CanEnd() && !Holds(MPI_Finalized)) MPI_Finalize();
}

Result<std::unique_ptr<HostChannel>> Open(Patience patience) {
  KIMI_RETURN_IF_ERROR(CheckRunning());
  return OpenChannel(patience);
}

constexpr MpiModule kModule = {
    .id = KIMI_MODULE_ID,
    .join = []() noexcept { return CatchAll(Join); },
    .leave = Leave,
    .open_channel =
        [](Patience patience) noexcept { return CatchAll([&] { return Open(patience); }); },
};

}  // namespace
}  // namespace kimi::mpi

const kimi::MpiModule* kimi_mpi_module() noexcept { return &kimi::mpi::kModule; }
