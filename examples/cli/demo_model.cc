#include "demo_model.h"

#include <system_error>

namespace kimi::cli {
namespace {

std::filesystem::path DataFolder(const char* name) {
  // Without /proc this gives a relative path, and the command reports it as missing.
  std::error_code ignored;
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe", ignored);
  const std::filesystem::path installed = program.parent_path() / KIMI_DATA / name;
  const std::filesystem::path built = program.parent_path() / name;
  const bool is_built = !exists(installed, ignored) && is_directory(built, ignored);
  return is_built ? built : installed.lexically_normal();
}

}  // namespace

std::filesystem::path DemoModel() { return DataFolder("demo"); }
std::filesystem::path DemoDraft() { return DataFolder("demo-draft"); }

}  // namespace kimi::cli
