// Files and folders for tests.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace kimi::test {

// An empty folder that is removed, with its contents, on destruction.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

std::string ReadFile(const std::filesystem::path& path);
void WriteFile(const std::filesystem::path& path, std::string_view bytes);

// The folder of the demo model.
std::filesystem::path DemoModel();

// The folder that KIMI_REFERENCE_DATA names. Without it, tests that need it skip themselves.
std::optional<std::filesystem::path> ReferenceData();

}  // namespace kimi::test
