#include "engine/planning/machine.h"

#include "backend/cpu/kernels.h"
#include "backend/modules.h"
#include "base/host.h"
#include "base/status.h"

namespace kimi {
namespace {

Result<std::vector<GpuOffer>> FindGpus() {
  KIMI_ASSIGN_OR_RETURN(const CudaModule* module, LoadCudaModule());
  KIMI_ASSIGN_OR_RETURN(const int count, module->count_gpus());
  std::vector<GpuOffer> offers;
  for (int index = 0; index < count; ++index) {
    const Result<GpuInfo> gpu = module->describe_gpu(index);
    const auto free_bytes = [module, index] { return module->free_bytes(index); };
    offers.push_back(
        gpu.ok() ? GpuOffer{index, {}, gpu->name, gpu->total_bytes, free_bytes, gpu->best_kernels}
                 : GpuOffer{index, gpu.status()});
  }
  return offers;
}

}  // namespace

std::vector<GpuOffer> Machine::UsableGpus(Index first) const {
  Result<std::vector<GpuOffer>> found = find_gpus();
  std::vector<GpuOffer> gpus = found.ok() ? *std::move(found) : std::vector<GpuOffer>();
  std::erase_if(gpus, [&](const GpuOffer& gpu) { return !gpu.usable.ok() || gpu.index < first; });
  return gpus;
}

Machine Machine::Detect() {
  return {UsableCores(), AvailableMemory(), cpu::BestInstructionSet(), FindNumaNodes(), FindGpus};
}

Result<std::unique_ptr<Backend>> CreateGpuBackend(Index gpu, Precision precision,
                                                  GpuKernels kernels) {
  KIMI_ASSIGN_OR_RETURN(const CudaModule* module, LoadCudaModule());
  return module->create_backend(static_cast<int>(gpu), precision, kernels);
}

}  // namespace kimi
