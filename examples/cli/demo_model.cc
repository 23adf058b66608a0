#include "demo_model.h"

#include <system_error>

namespace kimi::cli {

std::filesystem::path DemoModel() {
  // Without /proc this gives a relative path, and the command reports it as missing.
  std::error_code ignored;
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe", ignored);
  return (program.parent_path() / KIMI_DATA / "demo").lexically_normal();
}

}  // namespace kimi::cli
