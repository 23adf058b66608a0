#include "launcher.h"

#include <csignal>
#include <cstdlib>

#include "kimi/kimi.h"

namespace kimi::cli {

// MPI itself cannot be asked before it is started. These are of Open MPI; of MPICH and its kin; and
// of srun, which may also start tasks that have nothing to do with each other.
bool LaunchedAmongOthers() {
  const auto above_one = [](const char* name) {
    const char* text = std::getenv(name);
    return text != nullptr && ToNumber<int>(text) > 1;
  };
  return above_one("OMPI_COMM_WORLD_SIZE") || above_one("PMI_SIZE") ||
         (std::getenv("PMIX_RANK") != nullptr && above_one("SLURM_STEP_NUM_TASKS"));
}

// After a failure MPI is not left in good order, so that the launcher ends the other processes.
void RunAsLaunched(Command& command) {
  const std::optional<ModelToRun> model = command.PrepareModel();
  if (!model || !LaunchedAmongOthers()) return command.Run();

  model->options.world = JoinMpi().value();
  if (model->options.world.rank == 0) {
    command.Run();
  } else {
    // Rank 0 decides when to stop, and may first have replies to finish.
    for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, SIG_IGN);
    Model::Follow(model->path, model->options).Check();
  }
  LeaveMpi();
}

}  // namespace kimi::cli
