#include "backend/cuda_module.h"

const kimi::CudaModule* kimi_cuda_module() noexcept {
  static constexpr kimi::CudaModule kModule = {.id = "0.0.1+elsewhere"};
  return &kModule;
}
