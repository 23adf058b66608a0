// kimi-emulate: puts the stand-in libraries first on the library path and becomes the command.

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

#include "emulator/report.h"
#include "emulator/settings.h"

namespace kimi::emulator {
namespace {

constexpr const char* kHelp = R"(Usage: kimi-emulate [OPTION]... COMMAND [ARGUMENT]...

Runs COMMAND on emulated NVIDIA GPUs, and exits as it does. Its CUDA code must be
built with `nvcc --no-compress -cudart shared` and hold PTX.

  --arch ARCH          sm_80 (A100, the default), sm_89 (RTX 4090), sm_90 (H100),
                       sm_120 (RTX 5090) or sm_75 (T4)
  --gpus N             the number of GPUs (default 1)
  --memory SIZE        the memory of each, such as 24GB or 512MiB (default 80GB);
                       only what is touched takes host memory
  --seed N             chooses the order of blocks and warps (default 0)
  --report FILE        writes launches, copies, memory use and leaks as JSON at exit
  --help               prints this text

To test error paths:
  --no-driver          behaves as a machine without an NVIDIA driver
  --no-peer-access     no GPU can reach another's memory
  --fail-allocation N  the Nth allocation, of device or pinned memory, fails
  --fault-at-launch N  the Nth kernel to run meets an illegal address
)";

// The shell's statuses for a command that did not start.
constexpr int kCannotExecute = 126;
constexpr int kNotFound = 127;

void PreferStandIns() {
  namespace fs = std::filesystem;
  const fs::path folder =
      (fs::read_symlink("/proc/self/exe").parent_path() / KIMI_STAND_IN_FOLDER).lexically_normal();
  // Without this check the loader would quietly fall back on the real libraries.
  for (const char* library : {"libcudart.so.13", "libcublas.so.13"}) {
    if (!fs::exists(folder / library)) {
      throw std::runtime_error((folder / library).string() +
                               " is missing; build the target kimi-emulate");
    }
  }
  std::string path = folder;
  if (const char* rest = std::getenv("LD_LIBRARY_PATH"); rest != nullptr && *rest != '\0') {
    path.append(":").append(rest);
  }
  setenv("LD_LIBRARY_PATH", path.c_str(), /*overwrite=*/1);
}

int Run(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  Settings settings;
  const std::span<const std::string> command = ParseOptions(words, settings);
  if (settings.help) {
    std::fputs(kHelp, stdout);
    return 0;
  }
  if (command.empty()) throw std::invalid_argument("no command given");

  if (!settings.report.empty()) {
    // An empty report stands if the command never loads the runtime.
    settings.report = std::filesystem::absolute(settings.report);
    if (!WriteReport({}, settings.report)) {
      throw std::runtime_error("cannot write " + settings.report + ": " + std::strerror(errno));
    }
  }
  PreferStandIns();
  ExportSettings(settings);

  char** const arguments = argv + argc - command.size();
  execvp(arguments[0], arguments);
  const int error = errno;
  std::fprintf(stderr, "kimi-emulate: cannot run %s: %s\n", arguments[0], std::strerror(error));
  return error == ENOENT ? kNotFound : kCannotExecute;
}

}  // namespace
}  // namespace kimi::emulator

int main(int argc, char** argv) {
  try {
    return kimi::emulator::Run(argc, argv);
  } catch (const std::invalid_argument& error) {
    std::fprintf(stderr, "kimi-emulate: %s; see kimi-emulate --help\n", error.what());
    return 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "kimi-emulate: %s\n", error.what());
    return 1;
  }
}
