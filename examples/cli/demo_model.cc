#include "demo_model.h"

#include <system_error>

namespace kimi::cli {

std::filesystem::path DemoModel() {
  // Without /proc this gives a relative path, and the command reports it as missing.
  std::error_code ignored;
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe", ignored);
  const std::filesystem::path installed = program.parent_path() / KIMI_DATA / "demo";
  const std::filesystem::path built = program.parent_path() / "demo";
  const bool is_built = !exists(installed, ignored) && is_directory(built, ignored);
  return is_built ? built : installed.lexically_normal();
}

}  // namespace kimi::cli
