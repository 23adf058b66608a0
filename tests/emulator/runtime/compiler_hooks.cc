// The functions that nvcc's generated host code calls, to register a module and for <<< >>>.
//
// The handle of a module is the address of its wrapper, and that of a kernel the address of its
// host function.

#include <array>

#include "emulator/diagnostics.h"
#include "emulator/runtime/runtime.h"

namespace kimi::emulator {
namespace {

// Launches whose arguments are being evaluated, which may themselves launch kernels.
struct PendingLaunches {
  std::array<cudaLaunchConfig_t, 16> configs;
  std::size_t count = 0;
};
thread_local PendingLaunches pending;

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {

void** __cudaRegisterFatBinary(void* wrapper) {
  RuntimeLock(__func__)->modules.Register(wrapper);
  return static_cast<void**>(wrapper);
}

void __cudaRegisterFunction(void** module, const char* host_function, char*, const char* name, int,
                            uint3*, uint3*, dim3*, dim3*, int*) {
  RuntimeLock(__func__)->modules.RegisterSymbol(module, host_function, name);
}

void __cudaRegisterVar(void** module, char* host_variable, char*, const char* name, int, size_t,
                       int, int) {
  RuntimeLock(__func__)->modules.RegisterSymbol(module, host_variable, name);
}

// Nothing is loaded before its first use.
void __cudaRegisterFatBinaryEnd(void** /*module*/) {}

void __cudaUnregisterFatBinary(void** module) { RuntimeLock(__func__)->modules.Unregister(module); }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream) {
  if (pending.count == pending.configs.size()) AbortAsUnimplemented("deeply nested launches");
  pending.configs[pending.count++] = {grid, block, shared_bytes, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes,
                                       void* stream) {
  if (pending.count == 0) return ThisThread().last_error = cudaErrorMissingConfiguration;
  const cudaLaunchConfig_t& config = pending.configs[--pending.count];
  *grid = config.gridDim;
  *block = config.blockDim;
  *shared_bytes = config.dynamicSmemBytes;
  *static_cast<cudaStream_t*>(stream) = config.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* host_function) {
  *kernel = static_cast<cudaKernel_t>(const_cast<void*>(host_function));
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream);
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier)

}  // namespace kimi::emulator
