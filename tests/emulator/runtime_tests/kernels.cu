#include "emulator/runtime_tests/kernels.h"

namespace kimi::emulator {

__device__ int table[4] = {10, 20, 30, 40};

__global__ void SetKernel(int* out, int value) { *out = value; }
__global__ void AddKernel(int* out, const int* in, int amount) { *out = *in + amount; }
__global__ void MixedKernel(char a, long long b, short c, int* out) { *out = a + b + c; }
__global__ void EmptyKernel() {}
__global__ void __launch_bounds__(128) BoundedKernel() {}
__global__ void ReadTableKernel(int* out, int index) { *out = table[index]; }
__global__ void ArriveKernel(int* count, int* order) { order[atomicAdd(count, 1)] = blockIdx.x; }

__global__ void ManyValuesKernel(volatile float* data) {
  constexpr int kCount = 100;
  float values[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) values[i] = data[i];
#pragma unroll
  for (int i = 0; i < kCount; ++i) data[i] = values[kCount - 1 - i];
}

__global__ void SharedKernel(int* out, int index) {
  __shared__ volatile int fixed[256];
  extern __shared__ volatile int dynamic[];
  fixed[index % 256] = index;
  dynamic[index] = fixed[index % 256];
  *out = dynamic[index];
}

__global__ void ArchKernel(int* out) {
#ifdef __CUDA_ARCH__
  *out = __CUDA_ARCH__ / 10;
#endif
}

__global__ void DependentKernel(int* out, const volatile int* in, bool early) {
  int value = early ? *in : 0;
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  if (!early) value = *in;
  *out = value + 1;
}

__global__ void HandshakeKernel(volatile int* flags) {
  flags[0] = 1;
  for (int i = 0; i < 100'000'000 && flags[1] == 0; ++i) continue;
  flags[2] = flags[1];
}

__global__ void AwaitKernel(const int* flag, bool system) {
  for (int value = 0; value == 0;) {
    if (system) {
      asm volatile("ld.relaxed.sys.global.b32 %0, [%1];" : "=r"(value) : "l"(flag));
    } else {
      asm volatile("ld.relaxed.gpu.global.b32 %0, [%1];" : "=r"(value) : "l"(flag));
    }
  }
}

cudaError_t Set(int* out, int value, cudaStream_t stream) {
  SetKernel<<<1, 1, 0, stream>>>(out, value);
  return cudaGetLastError();
}

cudaError_t Add(int* out, const int* in, int amount, cudaStream_t stream) {
  AddKernel<<<1, 1, 0, stream>>>(out, in, amount);
  return cudaGetLastError();
}

const Kernels& GetKernels() {
  const auto address = [](auto* kernel) { return reinterpret_cast<const void*>(kernel); };
  static const Kernels kernels = {.set = address(SetKernel),
                                  .mixed = address(MixedKernel),
                                  .empty = address(EmptyKernel),
                                  .bounded = address(BoundedKernel),
                                  .many_values = address(ManyValuesKernel),
                                  .shared = address(SharedKernel),
                                  .arch = address(ArchKernel),
                                  .arrive = address(ArriveKernel),
                                  .read_table = address(ReadTableKernel),
                                  .dependent = address(DependentKernel),
                                  .handshake = address(HandshakeKernel),
                                  .await = address(AwaitKernel),
                                  .table = table};
  return kernels;
}

}  // namespace kimi::emulator
