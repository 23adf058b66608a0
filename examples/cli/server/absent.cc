// kimi serve in a build without the server.

#include "../command.h"

namespace kimi::cli {
namespace {

class AbsentCommand : public Command {
 public:
  std::vector<FlagGroup> Flags() override { return {}; }

  void Run() override {
    throw std::runtime_error(
        "this build has no server; install cpp-httplib and configure with -DKIMI_SERVER=ON");
  }
};

}  // namespace

std::unique_ptr<Command> MakeServeCommand() { return std::make_unique<AbsentCommand>(); }

}  // namespace kimi::cli
