#pragma once

#include <filesystem>

#include "backend/cuda_module.h"

namespace kimi {

// Where the module belongs: beside the library or program that this code is linked into.
Result<std::filesystem::path> CudaModulePath();

// Loads the module, and with it the CUDA runtime. It is never unloaded, so nothing that it makes
// can outlive its code.
Result<const CudaModule*> LoadCudaModule(const std::filesystem::path& path);

}  // namespace kimi
