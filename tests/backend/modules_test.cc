#include "backend/modules.h"

#include "support/files.h"
#include "support/status.h"

namespace kimi::test {
namespace {

TEST(CudaLoader, AProgramFindsTheModuleBesideItself) {
  const std::filesystem::path path = CudaModulePath().value();
  EXPECT_TRUE(std::filesystem::exists(path.parent_path() / "modules_test")) << path;
  if (KIMI_WITH_CUDA) {
    EXPECT_TRUE(IsOk(LoadCudaModule(path)));
  }
}

TEST(CudaLoader, SaysWhatIsWrongWithAnyOtherFile) {
  const TempDir dir;
  const auto unsupported = ErrorCode::kUnsupported;
  EXPECT_TRUE(Fails(LoadCudaModule(dir / "absent.so"), unsupported, "without", "absent.so"));
  WriteFile(dir / "text.so", "not a library");
  EXPECT_TRUE(Fails(LoadCudaModule(dir / "text.so"), ErrorCode::kDeviceFailure, "does not load",
                    "text.so"));
  EXPECT_TRUE(Fails(LoadCudaModule(KIMI_LIBRARY), unsupported, "is not libkimi's CUDA backend"));
  EXPECT_TRUE(
      Fails(LoadCudaModule(KIMI_FOREIGN_MODULE), unsupported, "0.0.1+elsewhere", "together"));
}

}  // namespace
}  // namespace kimi::test
