#include "cuda/stream.h"

#include <array>
#include <utility>

#include "cuda/tuning.h"

namespace kimi::cuda {

Result<Event> CreateEvent() {
  cudaEvent_t event = nullptr;
  KIMI_RETURN_IF_ERROR(ToStatus(cudaEventCreateWithFlags(&event, cudaEventDisableTiming),
                                "cannot create a CUDA event"));
  return Event(event);
}

Stream::Stream(Gpu gpu, Tier tier, const Tuning& tuning, cudaStream_t handle)
    : gpu_(std::move(gpu)), tier_(tier), handle_(handle) {
  tuning_ = std::make_shared<Tuning>(tuning);
}

Result<Stream> Stream::Create(Gpu gpu) { return Create(std::move(gpu), Tier::kPortable, {}); }

Result<Stream> Stream::Create(Gpu gpu, Tier tier, const Tuning& tuning) {
  cudaStream_t handle = nullptr;
  KIMI_RETURN_IF_ERROR(ToStatus(cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking),
                                "cannot start GPU " + std::to_string(gpu.ordinal)));
  return Stream(std::move(gpu), tier, tuning, handle);
}

bool Stream::Prepare(const void* kernel, const LaunchShape& shape) {
  if (const auto known = starts_early_.find(kernel); known != starts_early_.end()) {
    return known->second;
  }
  cudaFuncAttributes attributes{};
  const auto set = [&](cudaFuncAttribute attribute, int value) {
    return Check(cudaFuncSetAttribute(kernel, attribute, value),
                 "cannot give a GPU kernel its shared memory");
  };
  if (!Check(cudaFuncGetAttributes(&attributes, kernel), "cannot load a GPU kernel") ||
      !set(cudaFuncAttributeMaxDynamicSharedMemorySize,
           shape.shared_limit - static_cast<int>(attributes.sharedSizeBytes)) ||
      (shape.favours_shared &&
       !set(cudaFuncAttributePreferredSharedMemoryCarveout, cudaSharedmemCarveoutMaxShared))) {
    return false;
  }
  // It is the code that counts, not the card: code for sm_80 has no instruction to wait with.
  return starts_early_[kernel] = attributes.ptxVersion >= 90;
}

void Stream::LaunchUntyped(const void* kernel, const LaunchShape& shape, const void* params) {
  const bool starts_early = ok() && Prepare(kernel, shape);
  if (!ok()) return;
  cudaLaunchAttribute early{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{.gridDim = shape.blocks,
                                  .blockDim = dim3(shape.threads),
                                  .dynamicSmemBytes = static_cast<std::size_t>(shape.shared_bytes),
                                  .stream = handle(),
                                  .attrs = &early,
                                  .numAttrs = starts_early ? 1U : 0U};
  std::array arguments = {const_cast<void*>(params)};
  Check(cudaLaunchKernelExC(&config, kernel, arguments.data()), "cannot launch a GPU kernel");
}

void Stream::Copy(void* to, const void* from, Index bytes) {
  if (!ok() || bytes == 0) return;
  Check(cudaMemcpyAsync(to, from, static_cast<std::size_t>(bytes), cudaMemcpyDefault, handle()),
        "cannot copy to or from the GPU");
}

void Stream::Zero(void* device, Index bytes) {
  if (!ok() || bytes == 0) return;
  Check(cudaMemsetAsync(device, 0, static_cast<std::size_t>(bytes), handle()),
        "cannot clear GPU memory");
}

bool Stream::Wait() { return Check(cudaStreamSynchronize(handle()), "the GPU failed"); }

Status Stream::Synchronize() {
  Wait();
  return TakeFailure();
}

void Stream::Fail(Status failure) {
  if (ok()) failure_ = std::move(failure);
}

bool Stream::Check(cudaError_t error, std::string_view doing) {
  if (error != cudaSuccess) Fail(ToStatus(error, doing));
  return ok();
}

}  // namespace kimi::cuda
