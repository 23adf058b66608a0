#include "backend/cuda_loader.h"

#include <absl/cleanup/cleanup.h>
#include <dlfcn.h>
#include <link.h>

#include <array>
#include <climits>
#include <string_view>

#include "base/errors.h"

namespace kimi {
namespace {

constexpr std::string_view kModuleId = KIMI_MODULE_ID;

Result<std::filesystem::path> OwnFolder() {
  Dl_info symbol;
  void* object = nullptr;
  if (dladdr1(&kModuleId, &symbol, &object, RTLD_DL_LINKMAP) != 0) {
    if (*static_cast<const link_map*>(object)->l_name == '\0') {  // The program itself.
      std::error_code error;
      const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe", error);
      if (!error) return program.parent_path();
    } else {
      // A library's name may be relative to a working directory that has changed. Its origin is
      // not.
      std::array<char, PATH_MAX> origin{};
      if (dlinfo(object, RTLD_DI_ORIGIN, origin.data()) == 0) {
        return std::filesystem::path(origin.data()).lexically_normal();
      }
    }
  }
  return Unsupported("libkimi cannot tell which folder it is in, and so where its CUDA backend is");
}

}  // namespace

Result<std::filesystem::path> CudaModulePath() {
  KIMI_ASSIGN_OR_RETURN(const std::filesystem::path folder, OwnFolder());
  return folder / "libkimi-cuda.so";
}

Result<const CudaModule*> LoadCudaModule(const std::filesystem::path& path) {
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) {
    return Unsupported("libkimi was built or installed without its CUDA backend, {}",
                       path.string());
  }
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (library == nullptr) {
    return DeviceFailure("the CUDA backend, which needs the CUDA runtime, does not load: {}",
                         dlerror());
  }
  const absl::Cleanup closer = [library] { dlclose(library); };

  const auto entry =
      reinterpret_cast<decltype(&kimi_cuda_module)>(dlsym(library, "kimi_cuda_module"));
  if (entry == nullptr) return Unsupported("{} is not libkimi's CUDA backend", path.string());
  const CudaModule* module = entry();
  if (module->id != kModuleId) {
    return Unsupported("{} is from build {}, but libkimi from build {}; install the two together",
                       path.string(), module->id, kModuleId);
  }
  return module;
}

}  // namespace kimi
