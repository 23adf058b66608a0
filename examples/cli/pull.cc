// kimi pull: downloads a model into the Hugging Face cache.

#include "hub/pull.h"

#include "command.h"
#include "interrupt.h"
#include "io.h"

namespace kimi::cli {
namespace {

class PullCommand : public Command {
 public:
  std::vector<FlagGroup> Flags() override {
    const auto set_name = [this](const std::string& text) {
      const std::optional<hub::ModelName> name = hub::ModelName::Parse(text);
      if (!name) throw UsageError("expected OWNER/NAME or OWNER/NAME:QUANT, not '" + text + "'");
      options_.name = *name;
    };
    return {
        {"Options",
         {
             Required({"REPO", "NAME[:QUANT]",
                       "Such as moonshotai/Kimi-K2.5; a QUANT such as Q4_0 picks a GGUF",
                       set_name}),
             List("--file", "PATTERN", options_.patterns,
                  "The files whose paths match, with their splits and mmproj; may be repeated"),
             Switch("--recheck", options_.recheck,
                    "Hash the files that are cached already, and replace any that have changed"),
             Positive("--connections", options_.connections, "Files to fetch at once (default: 4)"),
             Value("--retries", "N", options_.retries,
                   "How often to try again while no progress is made (default: 5)"),
         }}};
  }

  void Run() override {
    CatchInterrupt();
    Print(hub::Pull(options_).string() + "\n");
  }

 private:
  hub::PullOptions options_;
};

}  // namespace

std::unique_ptr<Command> MakePullCommand() { return std::make_unique<PullCommand>(); }

}  // namespace kimi::cli
