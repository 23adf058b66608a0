#include "engine/gpu_search.h"

#include "backend/cuda_loader.h"
#include "base/errors.h"

namespace kimi {
namespace {

Status TryGpu(const CudaModule& module, int index, Index weight_bytes,
              absl::FunctionRef<Status(const UsableGpu&)> attempt) {
  KIMI_ASSIGN_OR_RETURN(const GpuInfo gpu, module.describe_gpu(index));
  if (weight_bytes > gpu.total_bytes) {
    return OutOfMemory("the weights take {}, but the {} has {}",
                       FormatBytes(static_cast<double>(weight_bytes)), gpu.name,
                       FormatBytes(static_cast<double>(gpu.total_bytes)));
  }
  return attempt({module, index, gpu.name});
}

}  // namespace

Result<std::string> SearchGpus(std::optional<std::size_t> only, Index weight_bytes,
                               absl::FunctionRef<Status(const UsableGpu&)> attempt) {
  KIMI_ASSIGN_OR_RETURN(const std::filesystem::path path, CudaModulePath());
  KIMI_ASSIGN_OR_RETURN(const CudaModule* module, LoadCudaModule(path));
  KIMI_ASSIGN_OR_RETURN(const int count, module->count_gpus());
  if (only && *only >= static_cast<std::size_t>(count)) {
    return InvalidArgument("there is no GPU {}: the NVIDIA driver finds {}, numbered from 0", *only,
                           count);
  }

  const int first = static_cast<int>(only.value_or(0));
  const int end = only ? first + 1 : count;
  ErrorCode code = ErrorCode::kDeviceFailure;
  std::string reasons;
  for (int index = first; index < end; ++index) {
    const Status status = TryGpu(*module, index, weight_bytes, attempt);
    if (status.ok()) return reasons;
    // Lack of memory is the cause that the caller can do most about.
    if (code != ErrorCode::kOutOfMemory) code = status.code();
    reasons += fmt::format("{}GPU {}: {}", reasons.empty() ? "" : ". ", index, status.message());
  }
  return Status(code, std::move(reasons));
}

}  // namespace kimi
