// Copies to shared memory by the Tensor Memory Accelerator. One thread starts each, and its bytes
// count towards the current phase of a barrier.
#pragma once

#include <cuda.h>

#include "cuda/kernels/hopper/pipeline.cuh"

namespace kimi::cuda::hopper {

// How long L2 keeps what a copy reads. The values are what `createpolicy` makes of these.
enum class Keep : std::uint64_t {
  kNormally = 0x1000000000000000,
  kLeast = 0x12F0000000000000,
};

// A map is a member of the kernel's __grid_constant__ parameter.
__device__ inline void Prefetch(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// The box of a map that starts at these coordinates. What lies outside the tensor is zero, and
// counts too.
__device__ inline void LoadBox(std::uint32_t shared, const CUtensorMap& map, int col, int row,
                               Barrier& barrier, Keep keep = Keep::kNormally) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(shared),
      "l"(&map), "r"(col), "r"(row), "r"(barrier.address()), "l"(static_cast<std::uint64_t>(keep))
      : "memory");
}
__device__ inline void LoadBox(std::uint32_t shared, const CUtensorMap& map, int col, int row,
                               int plane, Barrier& barrier, Keep keep = Keep::kNormally) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(shared),
      "l"(&map), "r"(col), "r"(row), "r"(plane), "r"(barrier.address()),
      "l"(static_cast<std::uint64_t>(keep))
      : "memory");
}

}  // namespace kimi::cuda::hopper
