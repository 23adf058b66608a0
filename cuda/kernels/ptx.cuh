// The instructions that CUDA C++ has no words for. Below, g is lane / 4 and c is lane % 4.
#pragma once

#include <cstdint>

namespace kimi::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = 0xFFFFFFFF;

// Waits until the kernel before this one has ended, then lets the one after it start. So at most
// two overlap, and whatever earlier kernels wrote may be read before this call.
__device__ inline void WaitForPrevious() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

__device__ inline std::uint32_t SharedAddress(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

// Starts copying kBytes (4, 8 or 16) to shared memory. Only `valid` are read; the rest become zero.
template <int kBytes>
__device__ inline void CopyAsync(std::uint32_t shared, const void* global, int valid = kBytes) {
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared), "l"(global),
                 "r"(valid));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared), "l"(global),
                 "n"(kBytes), "r"(valid));
  }
}

__device__ inline void PrefetchToL2(const void* global) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
}

// 16 bytes that no kernel writes and this one reads only once; or zeros, unless `wanted`.
__device__ inline uint4 LoadOnce(const void* global, bool wanted) {
  uint4 bits{};
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %5, 0;"
      " @p ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4]; }"
      : "+r"(bits.x), "+r"(bits.y), "+r"(bits.z), "+r"(bits.w)
      : "l"(global), "r"(static_cast<int>(wanted)));
  return bits;
}

// Closes a group of this thread's copies.
__device__ inline void CommitCopies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until at most kPending of this thread's groups are in flight.
template <int kPending>
__device__ inline void WaitForCopies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// Likewise for a number that is known only at run time, from kLeast to kMost.
template <int kMost, int kLeast = 0>
__device__ inline void WaitForAllBut(int pending) {
  if constexpr (kMost > kLeast) {
    if (pending < kMost) return WaitForAllBut<kMost - 1, kLeast>(pending);
  }
  WaitForCopies<kMost>();
}

// Loads four 8 x 8 matrices of 16-bit values. Lanes 8i to 8i + 7 give the rows of matrix i, and
// register i gets its (g, 2c) and (g, 2c + 1), or those of its transpose.
template <bool kTransposed = false>
__device__ inline void LoadMatrices(std::uint32_t (&r)[4], std::uint32_t shared) {
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(shared));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(shared));
  }
}

// sums[16 x 8] += a[16 x 16] * b[16 x 8], from bf16 into float32. A lane holds two neighbours in
// each register: of `a`, from (g, 2c), (g + 8, 2c), (g, 2c + 8) and (g + 8, 2c + 8); of `b`, from
// rows 2c and 2c + 8 of column g; and of `sums`, from (g, 2c) and (g + 8, 2c).
__device__ inline void Mma(float (&sums)[4], const std::uint32_t (&a)[4], std::uint32_t b0,
                           std::uint32_t b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Two floats rounded to bf16, the first in the low half.
__device__ inline std::uint32_t PackBf16(float low, float high) {
  std::uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

__device__ inline uint4 PackBf16(const float (&v)[8]) {
  return {PackBf16(v[0], v[1]), PackBf16(v[2], v[3]), PackBf16(v[4], v[5]), PackBf16(v[6], v[7])};
}

__device__ inline float LowBf16(std::uint32_t pair) { return __uint_as_float(pair << 16); }
__device__ inline float HighBf16(std::uint32_t pair) { return __uint_as_float(pair & 0xFFFF0000); }
__device__ inline float RoundToBf16(float value) { return LowBf16(PackBf16(value, 0)); }

// a * b + c on pairs of bf16, rounded once.
__device__ inline std::uint32_t FmaBf16(std::uint32_t a, std::uint32_t b, std::uint32_t c) {
  std::uint32_t result;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

// The binary16 in the low half of `bits`.
__device__ inline float FromF16(std::uint32_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<std::uint16_t>(bits)));
  return value;
}

// Each nibble of `selector` picks one of the eight bytes, or with 8 added, spreads its sign.
__device__ inline std::uint32_t Permute(std::uint32_t low, std::uint32_t high,
                                        std::uint32_t selector) {
  std::uint32_t result;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(selector));
  return result;
}

// (word & mask) | bits in one instruction, which the compiler does not make of two constants.
__device__ inline std::uint32_t MaskAndSet(std::uint32_t word, std::uint32_t mask,
                                           std::uint32_t bits) {
  std::uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, 0xEA;" : "=r"(result) : "r"(word), "r"(mask), "r"(bits));
  return result;
}

// Likewise (word & mask) ^ bits.
__device__ inline std::uint32_t MaskAndFlip(std::uint32_t word, std::uint32_t mask,
                                            std::uint32_t bits) {
  std::uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, 0x6A;" : "=r"(result) : "r"(word), "r"(mask), "r"(bits));
  return result;
}

}  // namespace kimi::cuda
