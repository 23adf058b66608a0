// The private modules, which keep CUDA and MPI out of libkimi until they are wanted.
#pragma once

#include <filesystem>

#include "backend/cuda_module.h"
#include "backend/mpi_module.h"

namespace kimi {

// Where the CUDA module belongs: beside the library or program that this code is linked into.
Result<std::filesystem::path> CudaModulePath();

// Each loads a module, and with it the libraries that it needs. It is never unloaded, so nothing
// that it makes can outlive its code.
Result<const CudaModule*> LoadCudaModule(const std::filesystem::path& path);
Result<const CudaModule*> LoadCudaModule();
Result<const MpiModule*> LoadMpiModule();

// Null unless it has been loaded.
const MpiModule* LoadedMpiModule();

// Tells apart builds that cannot work together.
std::string_view BuildId();

}  // namespace kimi
