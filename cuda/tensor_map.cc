#include "cuda/tensor_map.h"

#include <array>
#include <string>

namespace kimi::cuda {
namespace {

constexpr std::size_t kMostAxes = 5;

using Encoder = decltype(&cuTensorMapEncodeTiled);

// Through the runtime, so that nothing links to the driver's library. Null if it has none.
Encoder FindEncoder() {
  constexpr unsigned kSince = 12000;
  void* function = nullptr;
  const cudaError_t error = cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function,
                                                             kSince, cudaEnableDefault, nullptr);
  if (error != cudaSuccess) cudaGetLastError();
  return reinterpret_cast<Encoder>(function);
}

}  // namespace

CUtensorMap MapTensor(Stream& stream, const void* data, CUtensorMapDataType type,
                      std::span<const TensorAxis> axes, CUtensorMapSwizzle swizzle) {
  CUtensorMap map{};
  if (!stream.ok()) return map;
  std::array<cuuint64_t, kMostAxes> sizes{};
  std::array<cuuint64_t, kMostAxes> strides{};
  std::array<cuuint32_t, kMostAxes> box{};
  constexpr std::array<cuuint32_t, kMostAxes> kSteps = {1, 1, 1, 1, 1};
  for (std::size_t i = 0; i < axes.size(); ++i) {
    sizes[i] = axes[i].size;
    strides[i] = axes[i].stride;
    box[i] = axes[i].box;
  }
  static const Encoder encode = FindEncoder();
  const CUresult result =
      encode == nullptr
          ? CUDA_ERROR_NOT_FOUND
          : encode(&map, type, axes.size(), const_cast<void*>(data), sizes.data(), &strides[1],
                   box.data(), kSteps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                   CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (result != CUDA_SUCCESS) {
    stream.Fail({ErrorCode::kDeviceFailure, "the driver cannot make a tensor map (CUDA error " +
                                                std::to_string(result) +
                                                "); the portable GPU kernels need none"});
  }
  return map;
}

}  // namespace kimi::cuda
