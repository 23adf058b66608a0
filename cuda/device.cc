#include "cuda/device.h"

#include <algorithm>

namespace kimi::cuda {
namespace {

constexpr int kLeastMajorCapability = 8;

// Releasing can fail only on a GPU that has already failed, and that has been reported.
void Ignore(cudaError_t error) {
  if (error != cudaSuccess) cudaGetLastError();
}

void ReleaseDevice(void* data, Index /*bytes*/) {
  // cudaFree would create a context on whichever GPU is current.
  cudaPointerAttributes attributes{};
  if (const cudaError_t error = cudaPointerGetAttributes(&attributes, data); error != cudaSuccess) {
    return Ignore(error);
  }
  const GpuScope scope(attributes.device);
  Ignore(attributes.type == cudaMemoryTypeHost ? cudaFreeHost(data) : cudaFree(data));
}

std::string Allocating(Index bytes, std::string_view where, std::string_view purpose) {
  return "cannot allocate " + FormatBytes(static_cast<double>(bytes)) + " of " +
         std::string(where) + " memory for " + std::string(purpose);
}

std::size_t AtLeastOne(Index bytes) { return static_cast<std::size_t>(std::max<Index>(bytes, 1)); }

}  // namespace

Result<int> CountGpus() {
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaErrorInsufficientDriver) {
    Ignore(error);
    return Status(ErrorCode::kDeviceFailure,
                  "there is no NVIDIA driver, or it is too old for CUDA " +
                      std::to_string(CUDART_VERSION / 1000));
  }
  if (error == cudaErrorNoDevice || (error == cudaSuccess && count == 0)) {
    Ignore(error);
    return Status(ErrorCode::kDeviceFailure, "the NVIDIA driver finds no GPU");
  }
  KIMI_RETURN_IF_ERROR(ToStatus(error, "cannot list the GPUs"));
  return count;
}

Result<Gpu> DescribeGpu(int ordinal) {
  cudaDeviceProp properties{};
  KIMI_RETURN_IF_ERROR(ToStatus(cudaGetDeviceProperties(&properties, ordinal),
                                "cannot query GPU " + std::to_string(ordinal)));
  if (properties.major < kLeastMajorCapability) {
    return Status(ErrorCode::kUnsupported,
                  "the " + std::string(properties.name) + " has compute capability " +
                      std::to_string(properties.major) + "." + std::to_string(properties.minor) +
                      ", but at least " + std::to_string(kLeastMajorCapability) + ".0 is needed");
  }
  return Gpu{.ordinal = ordinal,
             .name = properties.name,
             .capability = 10 * properties.major + properties.minor,
             .multiprocessors = properties.multiProcessorCount,
             .total_bytes = static_cast<Index>(properties.totalGlobalMem)};
}

Result<Tier> ChooseTier(const Gpu& gpu, GpuKernels wanted) {
  if (wanted == GpuKernels::kHopper && !gpu.is_hopper()) {
    return Status(ErrorCode::kUnsupported,
                  "the Hopper kernels need compute capability 9.0, and the " + gpu.name + " has " +
                      std::to_string(gpu.capability / 10) + "." +
                      std::to_string(gpu.capability % 10));
  }
  return gpu.is_hopper() && wanted != GpuKernels::kPortable ? Tier::kHopper : Tier::kPortable;
}

GpuScope::GpuScope(int ordinal) {
  int current = 0;
  error_ = cudaGetDevice(&current);
  if (error_ != cudaSuccess || current == ordinal) return;
  error_ = cudaSetDevice(ordinal);
  if (error_ == cudaSuccess) previous_ = current;
}

GpuScope::~GpuScope() {
  if (previous_ >= 0) Ignore(cudaSetDevice(previous_));
}

Status ToStatus(cudaError_t error, std::string_view doing) {
  if (error == cudaSuccess) return {};
  Ignore(error);
  return {error == cudaErrorMemoryAllocation ? ErrorCode::kOutOfMemory : ErrorCode::kDeviceFailure,
          std::string(doing) + ": " + cudaGetErrorString(error) + " (CUDA error " +
              std::to_string(error) + ")"};
}

Result<Buffer> AllocateDevice(Index bytes, std::string_view purpose) {
  void* data = nullptr;
  const cudaError_t error = cudaMalloc(&data, AtLeastOne(bytes));
  if (error == cudaSuccess) return Buffer(data, bytes, ReleaseDevice);

  std::string doing = Allocating(bytes, "GPU", purpose);
  std::size_t free = 0;
  std::size_t total = 0;
  if (cudaMemGetInfo(&free, &total) == cudaSuccess) {
    doing += ", with " + FormatBytes(static_cast<double>(free)) + " of " +
             FormatBytes(static_cast<double>(total)) + " free";
  }
  return ToStatus(error, doing);
}

Result<Buffer> AllocatePinned(Index bytes, std::string_view purpose) {
  void* data = nullptr;
  const cudaError_t error = cudaMallocHost(&data, AtLeastOne(bytes));
  if (error != cudaSuccess) return ToStatus(error, Allocating(bytes, "pinned host", purpose));
  return Buffer(data, bytes, ReleaseDevice);
}

}  // namespace kimi::cuda
