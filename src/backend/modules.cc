#include "backend/modules.h"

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
  return Unsupported("libkimi cannot tell which folder it is in, and so where its modules are");
}

struct ModuleKind {
  const char* file;
  const char* entry;
  const char* name;
  const char* needs;
};
constexpr ModuleKind kCuda = {"libkimi-cuda.so", "kimi_cuda_module", "CUDA backend",
                              "the CUDA runtime"};
constexpr ModuleKind kMpi = {"libkimi-mpi.so", "kimi_mpi_module", "MPI module",
                             "the MPI library that it was built with"};

Result<std::filesystem::path> PathOf(const ModuleKind& kind) {
  KIMI_ASSIGN_OR_RETURN(const std::filesystem::path folder, OwnFolder());
  return folder / kind.file;
}

template <typename Module>
Result<const Module*> Load(const ModuleKind& kind, const std::filesystem::path& path,
                           int flags = 0) {
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) {
    return Unsupported("libkimi was built or installed without its {}, {}", kind.name,
                       path.string());
  }
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE | flags);
  if (library == nullptr) {
    const char* reason = dlerror();
    return DeviceFailure("the {}, which needs {}, does not load: {}", kind.name, kind.needs,
                         reason != nullptr ? reason : "");
  }
  const absl::Cleanup closer = [library] { dlclose(library); };

  const auto entry = reinterpret_cast<const Module* (*)() noexcept>(dlsym(library, kind.entry));
  if (entry == nullptr) return Unsupported("{} is not libkimi's {}", path.string(), kind.name);
  const Module* module = entry();
  if (module->id != kModuleId) {
    return Unsupported("{} is from build {}, but libkimi from build {}; install the two together",
                       path.string(), module->id, kModuleId);
  }
  return module;
}

}  // namespace

Result<std::filesystem::path> CudaModulePath() { return PathOf(kCuda); }

Result<const CudaModule*> LoadCudaModule(const std::filesystem::path& path) {
  return Load<CudaModule>(kCuda, path);
}

Result<const CudaModule*> LoadCudaModule() {
  KIMI_ASSIGN_OR_RETURN(const std::filesystem::path path, PathOf(kCuda));
  return LoadCudaModule(path);
}

Result<const MpiModule*> LoadMpiModule() {
  KIMI_ASSIGN_OR_RETURN(const std::filesystem::path path, PathOf(kMpi));
  return Load<MpiModule>(kMpi, path);
}

const MpiModule* LoadedMpiModule() {
  const Result<std::filesystem::path> path = PathOf(kMpi);
  const Result<const MpiModule*> module =
      path.ok() ? Load<MpiModule>(kMpi, *path, RTLD_NOLOAD) : path.status();
  return module.ok() ? *module : nullptr;
}

std::string_view BuildId() { return kModuleId; }

}  // namespace kimi
