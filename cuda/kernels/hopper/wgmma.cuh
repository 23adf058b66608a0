// Products by a whole warpgroup: sums[64 x N] += a[64 x 16] * b[16 x N], from bf16 into float32.
//
// Warp w of the four holds rows 16w to 16w + 15. Its `a`, if in registers, is laid out as for
// Mma(), and so are its sums, four for each eight columns. They run on after the call, so until a
// wait has covered one, nothing may touch its registers or write its operands in shared memory.
#pragma once

#include "cuda/kernels/hopper/pipeline.cuh"

namespace kimi::cuda::hopper {

// Operands in shared memory are rows of 128 bytes, from a multiple of 1,024 bytes, in which the
// pieces of 16 bytes are swizzled as TMA does it.
inline constexpr int kSwizzleBytes = 128;
inline constexpr int kSwizzleAlignment = 8 * kSwizzleBytes;

constexpr std::uint32_t Swizzled(std::uint32_t offset) { return offset ^ (offset >> 3 & 0x70); }

// Where such an operand starts. Its rows run along k, or if it is transposed, along n; then the
// next 64 of n are `slab_bytes` further on.
struct Operand {
  std::uint64_t bits;

  __device__ static Operand At(std::uint32_t shared, int slab_bytes = 16) {
    constexpr std::uint64_t kFixed = 1ULL << 62 | std::uint64_t{kSwizzleAlignment >> 4} << 32;
    return {kFixed | (slab_bytes >> 4 << 16 | (shared & 0x3FFFF) >> 4)};
  }
  __device__ Operand After(int bytes) const { return {bits + (bytes >> 4)}; }
};

// Before the first product, and before any that uses registers which other instructions wrote.
__device__ inline void FenceProducts() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

// Closes a group of the warpgroup's products.
__device__ inline void CommitProducts() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits until at most kPending groups are in flight.
template <int kPending>
__device__ inline void WaitForProducts() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Keeps the compiler from moving what writes or reads these across a fence or a wait.
template <int kCount>
__device__ inline void Pin(float (&values)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(values[i])::"memory");
}
template <int kCount>
__device__ inline void Pin(std::uint32_t (&values)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+r"(values[i])::"memory");
}

// Wgmma<N>::Run(sums, a, b, adds), where N is one of those below and `sums` has N / 2 values.
// Unless it `adds`, it overwrites them.
template <int kN>
struct Wgmma;

// Inline assembly has no arrays, so each width needs its operands spelt out.
// clang-format off
#define KIMI_FOUR(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define KIMI_SIXTEEN(i) KIMI_FOUR(i), KIMI_FOUR(i + 4), KIMI_FOUR(i + 8), KIMI_FOUR(i + 12)
#define KIMI_SUMS_16 KIMI_SIXTEEN(0)
#define KIMI_NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define KIMI_NAMES_24 KIMI_NAMES_16 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define KIMI_NAMES_32 KIMI_NAMES_24 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define KIMI_NAMES_48 KIMI_NAMES_32 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define KIMI_NAMES_64 KIMI_NAMES_48 ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define KIMI_NAMES_80 KIMI_NAMES_64 ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79"
#define KIMI_NAMES_88 KIMI_NAMES_80 ", %80, %81, %82, %83, %84, %85, %86, %87"
#define KIMI_NAMES_96 KIMI_NAMES_88 ", %88, %89, %90, %91, %92, %93, %94, %95"
#define KIMI_SUMS_24 KIMI_SUMS_16, KIMI_FOUR(16), KIMI_FOUR(20)
#define KIMI_SUMS_32 KIMI_SUMS_16, KIMI_SIXTEEN(16)
#define KIMI_SUMS_48 KIMI_SUMS_32, KIMI_SIXTEEN(32)
#define KIMI_SUMS_64 KIMI_SUMS_48, KIMI_SIXTEEN(48)
#define KIMI_SUMS_80 KIMI_SUMS_64, KIMI_SIXTEEN(64)
#define KIMI_SUMS_88 KIMI_SUMS_80, KIMI_FOUR(80), KIMI_FOUR(84)
#define KIMI_SUMS_96 KIMI_SUMS_80, KIMI_SIXTEEN(80)

#define KIMI_START(n, count, adds)                                                                 \
  "{ .reg .pred p; setp.ne.b32 p, %" #adds ", 0;"                                                  \
  " wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.bf16.bf16 {" KIMI_NAMES_##count "}, "

#define KIMI_WGMMA(n, count, i_adds, i_b, i_transposed, i_a, i_a1, i_a2, i_a3)                     \
  template <>                                                                                      \
  struct Wgmma<n> {                                                                                \
    template <bool kTransposedB = false>                                                           \
    __device__ __forceinline__ static void Run(float* sums, Operand a, Operand b, bool adds) {     \
      asm volatile(KIMI_START(n, count, i_adds) "%" #i_a ", %" #i_b                                \
                   ", p, 1, 1, 0, %" #i_transposed "; }"                                           \
                   : KIMI_SUMS_##count                                                             \
                   : "r"(int{adds}), "l"(b.bits), "n"(int{kTransposedB}), "l"(a.bits));            \
    }                                                                                              \
    template <bool kTransposedB = false>                                                           \
    __device__ __forceinline__ static void Run(float* sums, const std::uint32_t (&a)[4],           \
                                               Operand b, bool adds) {                             \
      asm volatile(KIMI_START(n, count, i_adds) "{%" #i_a ", %" #i_a1 ", %" #i_a2 ", %" #i_a3 "}"  \
                   ", %" #i_b ", p, 1, 1, %" #i_transposed "; }"                                   \
                   : KIMI_SUMS_##count                                                             \
                   : "r"(int{adds}), "l"(b.bits), "n"(int{kTransposedB}),                          \
                     "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]));                                  \
    }                                                                                              \
  };

KIMI_WGMMA(32, 16, 16, 17, 18, 19, 20, 21, 22)
KIMI_WGMMA(48, 24, 24, 25, 26, 27, 28, 29, 30)
KIMI_WGMMA(64, 32, 32, 33, 34, 35, 36, 37, 38)
KIMI_WGMMA(96, 48, 48, 49, 50, 51, 52, 53, 54)
KIMI_WGMMA(128, 64, 64, 65, 66, 67, 68, 69, 70)
KIMI_WGMMA(160, 80, 80, 81, 82, 83, 84, 85, 86)
KIMI_WGMMA(176, 88, 88, 89, 90, 91, 92, 93, 94)
KIMI_WGMMA(192, 96, 96, 97, 98, 99, 100, 101, 102)
// clang-format on

}  // namespace kimi::cuda::hopper
