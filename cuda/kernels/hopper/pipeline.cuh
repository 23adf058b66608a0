// How the warps of an sm_90a kernel take roles, and hand shared memory to each other.
#pragma once

#include "cuda/kernels/ptx.cuh"

namespace kimi::cuda::hopper {

inline constexpr int kWarpgroup = 4 * kWarp;

// Tells the compiler that all lanes have the same value, so that it keeps what follows from it,
// such as the descriptors of operands, in uniform registers.
__device__ inline int Uniform(int value) { return __shfl_sync(kAllLanes, value, 0); }

__device__ inline int WarpgroupIndex() { return Uniform(threadIdx.x / kWarpgroup); }

// True in one lane of the warp, all of which calls it.
__device__ inline bool IsElected() {
  std::uint32_t elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xFFFFFFFF; selp.b32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected != 0;
}

// A whole warpgroup hands back registers, or waits for more, until each thread has kCount.
template <int kCount>
__device__ inline void ReleaseRegisters() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}
template <int kCount>
__device__ inline void ClaimRegisters() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}

// Barriers 1 to 15 among `threads` of the block, in whole warps. Only the first waits.
__device__ inline void SyncAt(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}
__device__ inline void ArriveAt(int barrier, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

// wgmma and TMA see this thread's stores and finished cp.async to shared memory only after this.
__device__ inline void FenceAsyncProxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// An mbarrier, in shared memory. A phase ends when all have arrived and all expected bytes have.
class Barrier {
 public:
  // By one thread, which then calls FenceAsyncProxy() before the block synchronises.
  __device__ void Init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals)
                 : "memory");
  }

  __device__ void Arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }
  // Once for the warp, all of which calls it.
  __device__ void ArriveAsWarp() {
    __syncwarp();
    if (threadIdx.x % kWarp == 0) Arrive();
  }
  __device__ void ArriveExpecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
  }
  // Arrives once all this thread's cp.async so far have finished, committed or not. Whoever waits
  // for them calls FenceAsyncProxy() before wgmma reads them.
  __device__ void ArriveAfterCopies() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address())
                 : "memory");
  }

  // Waits for the end of the phase of this parity. On a new barrier, parity 1 does not wait.
  __device__ void Wait(int parity) const {
    for (std::uint32_t done = 0; done == 0;) {
      asm volatile(
          "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
          " selp.b32 %0, 1, 0, p; }"
          : "=r"(done)
          : "r"(address()), "r"(parity)
          : "memory");
    }
  }

  __device__ std::uint32_t address() const { return SharedAddress(&state_); }

 private:
  std::uint64_t state_;
};

// A place in a ring of stages. A consumer waits on the stage's "full" barrier with `parity`, and a
// producer on its "empty" one with the other.
struct RingPlace {
  int stage = 0;
  int parity = 0;

  __device__ void Advance(int stages) {
    if (++stage == stages) stage = 0, parity ^= 1;
  }
};

}  // namespace kimi::cuda::hopper
