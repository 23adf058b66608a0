// Small kernels, so that the tests themselves need no nvcc.
#pragma once

#include <cuda_runtime_api.h>

namespace kimi::emulator {

// Each launches with <<< >>> and returns cudaGetLastError().
cudaError_t Set(int* out, int value, cudaStream_t stream = nullptr);
cudaError_t Add(int* out, const int* in, int amount, cudaStream_t stream = nullptr);

// For cudaLaunchKernel.
struct Kernels {
  const void* set;          // (int* out, int value)
  const void* mixed;        // (char, long long, short, int* out): their sum
  const void* empty;        // ()
  const void* bounded;      // (), for at most 128 threads
  const void* many_values;  // (float* data), with more than 64 registers
  const void* shared;       // (int* out, int index), with 1024 static bytes: uses dynamic[index]
  const void* arch;         // (int* out): __CUDA_ARCH__ / 10
  const void* arrive;       // (int* count, int* order): the blocks in the order that they ran
  const void* read_table;   // (int* out, int index)
  const void* dependent;    // (int* out, const int* in, bool early): out = in + 1, where `early`
                            // reads before griddepcontrol.wait
  const void* handshake;  // (int* flags): sets flags[0], awaits flags[1] a while, copies it to [2]
  const void*
      await;  // (const int* flag, bool system): polls, at that scope or the GPU's, until not 0
  const void* table;  // __device__ int[4] = {10, 20, 30, 40}
};
const Kernels& GetKernels();

}  // namespace kimi::emulator
