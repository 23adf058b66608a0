// A program for the launcher's tests: prints what it finds, and what each step returns.

#include <cuda_runtime_api.h>

#include <array>
#include <cstdio>

#include "emulator/runtime_tests/kernels.h"

namespace {

// Released at exit, which is no leak.
struct StaticBuffer {
  ~StaticBuffer() { cudaFree(data); }
  void* data = nullptr;
} buffer;

}  // namespace

int main() {
  int count = -1;
  int driver = -1;
  const cudaError_t found = cudaGetDeviceCount(&count);
  cudaDriverGetVersion(&driver);
  std::printf("found %d, count %d, driver %d\n", found, count, driver);
  if (found != cudaSuccess) return 3;

  cudaDeviceProp card = {};
  cudaGetDeviceProperties(&card, count - 1);
  std::printf("%s, %zu bytes\n", card.name, card.totalGlobalMem);

  if (int possible = -1; count > 1) {
    cudaDeviceCanAccessPeer(&possible, 0, 1);
    std::printf("peer %d, enabled %d\n", possible, cudaDeviceEnablePeerAccess(1, 0));
  }

  void* leaked = nullptr;
  void* pinned = nullptr;
  std::printf("allocations %d", cudaMalloc(&buffer.data, 1000));
  std::printf(" %d", cudaMalloc(&leaked, 24));
  std::printf(" %d\n", cudaMallocHost(&pinned, 8));
  cudaFreeHost(pinned);
  cudaGetLastError();

  int* arrivals = static_cast<int*>(buffer.data);
  int* order = arrivals + 1;
  std::printf("launches");
  for (int i = 0; i < 3; ++i) {
    const cudaError_t launched = kimi::emulator::Set(arrivals, 0);
    std::printf(" %d", launched != cudaSuccess ? launched : cudaDeviceSynchronize());
  }

  std::array<int, 16> blocks = {};
  void* arguments[] = {static_cast<void*>(&arrivals), static_cast<void*>(&order)};
  cudaLaunchKernel(kimi::emulator::GetKernels().arrive, blocks.size(), 1, arguments, 0, nullptr);
  cudaMemcpy(&blocks, order, sizeof(blocks), cudaMemcpyDeviceToHost);
  std::printf("\norder");
  for (const int block : blocks) std::printf(" %d", block);
  std::printf("\n");
}
