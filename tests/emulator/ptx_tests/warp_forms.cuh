// Instructions that move data between lanes or through shared memory, and tensor-core products.
#pragma once

#include <algorithm>

#include "float_forms.cuh"
#include "forms.cuh"

namespace kimi::forms {

// The shared tile has 32 rows of 8 16-bit elements: row r holds the inputs a and b of lane r.
inline U32 TileElement(const Thread& t, int row, int column) {
  return U16((column < 4 ? t.warp[row].a : t.warp[row].b) >> column % 4 * 16);
}

// The row that a lane gives ldmatrix.
inline __host__ __device__ int RowOf(int lane) { return (5 * lane + 3) % 32; }

inline U32 LoadedFragment(const Thread& t, int matrix, bool transposed) {
  const auto at = [&](int column) {
    const int g = t.lane / 4;
    return transposed ? TileElement(t, RowOf(8 * matrix + column), g)
                      : TileElement(t, RowOf(8 * matrix + g), column);
  };
  return at(t.lane % 4 * 2) | at(t.lane % 4 * 2 + 1) << 16;
}

inline U32 MovedFragment(const Thread& t) {
  const auto at = [&](int row) -> U32 {
    const int column = t.lane / 4;
    return U16(t.warp[4 * row + column / 2].a >> column % 2 * 16);
  };
  return at(t.lane % 4 * 2) | at(t.lane % 4 * 2 + 1) << 16;
}

// The elements of the products' operands: small integers, so that every sum is exact.
inline __host__ __device__ float ElementA(const Thread& t, int m, int k) {
  return int(t.warp[m].a >> 4 * k & 15) - 8;
}
inline __host__ __device__ float ElementB(const Thread& t, int k, int n) {
  return int(t.warp[n].b >> 4 * k & 15) - 8;
}
inline __host__ __device__ float ElementC(const Thread& t, int m, int n) {
  return int(t.warp[m].c >> 8 * n & 255);
}

inline float ProductElement(const Thread& t, int depth, int i) {
  const int m = t.lane / 4 + i / 2 * 8;
  const int n = t.lane % 4 * 2 + i % 2;
  float sum = ElementC(t, m, n);
  for (int k = 0; k < depth; ++k) sum += ElementA(t, m, k) * ElementB(t, k, n);
  return sum;
}

template <bool kBrain, int kDepth>
__device__ U32 Multiply(const Thread& t, int i) {
  const auto pack = [](float low, float high) -> U32 {
    return kBrain ? __bfloat16_as_ushort(low) | U32{__bfloat16_as_ushort(high)} << 16
                  : __half_as_ushort(low) | U32{__half_as_ushort(high)} << 16;
  };
  const int g = t.lane / 4;
  const int column = t.lane % 4 * 2;
  U32 a[4];
  U32 b[2];
  float d[4];
  for (int r = 0; r < 4; ++r) {
    const int k = column + r / 2 * 8;
    a[r] = pack(ElementA(t, g + r % 2 * 8, k), ElementA(t, g + r % 2 * 8, k + 1));
    b[r / 2] = pack(ElementB(t, k, g), ElementB(t, k + 1, g));
    d[r] = ElementC(t, g + r / 2 * 8, column + r % 2);
  }
#define MMA(form, operands)                                                                  \
  asm volatile("mma.sync.aligned." form " {%0, %1, %2, %3}, " operands ", {%0, %1, %2, %3};" \
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                              \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if (kBrain && kDepth == 16)
    MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "{%4, %5, %6, %7}, {%8, %9}");
  if (kBrain && kDepth == 8) MMA("m16n8k8.row.col.f32.bf16.bf16.f32", "{%4, %5}, {%8}");
  if (!kBrain && kDepth == 16)
    MMA("m16n8k16.row.col.f32.f16.f16.f32", "{%4, %5, %6, %7}, {%8, %9}");
  if (!kBrain && kDepth == 8) MMA("m16n8k8.row.col.f32.f16.f16.f32", "{%4, %5}, {%8}");
#undef MMA
  return __float_as_uint(d[i]);
}

template <int kCount, bool kTransposed>
__device__ U32 LoadMatrices(const ulonglong2* tile, int lane, int i) {
  U32 d[4] = {};
#define LDMATRIX(form, results)                                                    \
  asm volatile("ldmatrix.sync.aligned.m8n8." form ".shared.b16 " results ", [%4];" \
               : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])                    \
               : "r"(U32(__cvta_generic_to_shared(tile + RowOf(lane))))            \
               : "memory")
  if (kCount == 1) LDMATRIX("x1", "{%0}");
  if (kCount == 2) LDMATRIX("x2.trans", "{%0, %1}");
  if (kCount == 4 && !kTransposed) LDMATRIX("x4", "{%0, %1, %2, %3}");
  if (kCount == 4 && kTransposed) LDMATRIX("x4.trans", "{%0, %1, %2, %3}");
#undef LDMATRIX
  return d[i];
}

// Copies `bytes` of the lane's input a and zeros over 8 bytes of ones.
inline __device__ U64 CopyWithZeroFill(const Thread& t, U32 bytes) {
  __shared__ U64 slots[32];
  slots[t.lane] = ~U64{0};
  asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2; cp.async.wait_all;" ::"r"(
                   U32(__cvta_generic_to_shared(slots + t.lane))),
               "l"(&t.warp[t.lane].a), "r"(bytes)
               : "memory");
  return slots[t.lane];
}

template <typename F>
U32 Ballot(const Thread& t, F holds) {
  U32 mask = 0;
  for (int lane = 0; lane < 32; ++lane) mask |= U32{holds(t.warp[lane])} << lane;
  return mask;
}

template <typename F>
U32 Fold(const Thread& t, F f) {
  U32 value = t.warp[0].a;
  for (int lane = 1; lane < 32; ++lane) value = f(value, U32(t.warp[lane].a));
  return value;
}

struct WarpForms {
  static __host__ __device__ void Run(Thread t) {
#ifdef __CUDA_ARCH__
    __shared__ ulonglong2 tile[32];
    tile[t.lane] = {t.warp[t.lane].a, t.warp[t.lane].b};
    __syncwarp();
#else
    const Inputs in = t.warp[t.lane];
    const int lane = t.lane;
    const auto from = [&](int source) { return U32(t.warp[source].a); };
    const U32 odd = Ballot(t, [](Inputs x) { return x.a % 2 == 1; });
#endif
    FORM("shfl.sync.bfly.b32 d, a, 5, 31, -1", from(lane ^ 5));
    FORM("shfl.sync.idx.b32 d, a, b, 31, -1", from(in.b % 32));
    FORM("shfl.sync.idx.b32 d, a, b, 0x181F, -1", from(lane / 8 * 8 + in.b % 8));
    FORM("shfl.sync.up.b32 d, a, 3, 0, -1", from(lane < 3 ? lane : lane - 3));
    FORM("shfl.sync.up.b32 u|p, a, 3, 0x1000, -1; selp.b32 d, u, 0, p",
         lane % 16 < 3 ? 0 : from(lane - 3));
    FORM("shfl.sync.down.b32 d, a, 2, 0x181F, -1", from(lane % 8 >= 6 ? lane : lane + 2));
#define ODD "and.b32 u, a, 1; setp.ne.u32 p, u, 0;"
    FORM(ODD "vote.sync.ballot.b32 d, !p, -1", ~odd);
    FORM(ODD "vote.sync.any.pred q, p, -1; selp.b32 d, 1, 0, q", U32{odd != 0});
    FORM(ODD "vote.sync.all.pred q, p, -1; selp.b32 d, 1, 0, q", U32{odd == ~0u});
    FORM(ODD "bar.red.popc.u32 d, 0, p", __builtin_popcount(odd));
#undef ODD
    FORM("and.b32 u, a, 3; match.any.sync.b32 d, u, -1",
         Ballot(t, [&](Inputs x) { return x.a % 4 == in.a % 4; }));
    FORM("redux.sync.add.s32 d, a, -1", Fold(t, [](U32 x, U32 y) { return x + y; }));
    FORM("redux.sync.min.s32 d, a, -1", Fold(t, [](S32 x, S32 y) { return std::min(x, y); }));
    FORM("redux.sync.max.u32 d, a, -1", Fold(t, [](U32 x, U32 y) { return std::max(x, y); }));
    FORM("mov.u32 d, %%lanemask_lt", (1u << lane) - 1);
    CASE("a ballot in each half of the warp",
         __ballot_sync(0xFFFFu << (t.lane & 16), t.warp[t.lane].a % 2),
         odd & 0xFFFFu << (lane & 16));
    FORM("movmatrix.sync.aligned.m8n8.trans.b16 d, a", MovedFragment(t));
    CASE("ldmatrix.x1", (LoadMatrices<1, false>(tile, t.lane, 0)), LoadedFragment(t, 0, false));
    CASE("ldmatrix.x2.trans", (LoadMatrices<2, true>(tile, t.lane, 1)), LoadedFragment(t, 1, true));
    for (int i = 0; i < 4; ++i) {
      CASE("ldmatrix.x4", (LoadMatrices<4, false>(tile, t.lane, i)), LoadedFragment(t, i, false));
      CASE("ldmatrix.x4.trans", (LoadMatrices<4, true>(tile, t.lane, i)),
           LoadedFragment(t, i, true));
      CASE("mma.m16n8k16.bf16", (Multiply<true, 16>(t, i)), ProductElement(t, 16, i));
      CASE("mma.m16n8k8.bf16", (Multiply<true, 8>(t, i)), ProductElement(t, 8, i));
      CASE("mma.m16n8k16.f16", (Multiply<false, 16>(t, i)), ProductElement(t, 16, i));
      CASE("mma.m16n8k8.f16", (Multiply<false, 8>(t, i)), ProductElement(t, 8, i));
    }
    CASE("cp.async with zero fill", CopyWithZeroFill(t, t.lane % 9),
         U64(in.a & ((__uint128_t{1} << lane % 9 * 8) - 1)));
  }
};

}  // namespace kimi::forms
