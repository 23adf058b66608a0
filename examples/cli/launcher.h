// Running as one of several processes.
#pragma once

#include "command.h"

namespace kimi::cli {

// Whether an MPI launcher has started this process and others.
bool LaunchedAmongOthers();

// Runs a command. If it was launched so and runs a model, only rank 0
// does, and the others follow that one's model.
void RunAsLaunched(Command& command);

}  // namespace kimi::cli
