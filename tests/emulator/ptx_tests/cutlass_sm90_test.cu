// NVIDIA's stock sm_90 GEMMs are an oracle for TMA, mbarriers and wgmma that shares no reading of
// the manual with the interpreter or with our kernels. They also show that the checks for races
// admit what is right.

#include "device_test.h"

#ifdef KIMI_HAVE_CUTLASS

// CUTLASS's builders would bring in every architecture, which takes long to compile.
// So the kernels are put together as they would do it, from headers that need this order.
// clang-format off
#include <cute/tensor.hpp>
#include <cutlass/device_kernel.h>
#include <cutlass/gemm/collective/collective_mma_decl.hpp>
#include <cutlass/gemm/collective/sm90_mma_tma_gmma_rs_warpspecialized.hpp>
#include <cutlass/gemm/collective/sm90_mma_tma_gmma_ss_warpspecialized.hpp>
#include <cutlass/epilogue/collective/default_epilogue.hpp>
#include <cutlass/epilogue/thread/linear_combination.h>
#include <cutlass/gemm/kernel/gemm_universal_decl.h>
#include <cutlass/gemm/kernel/sm90_gemm_tma_warpspecialized_cooperative.hpp>
#include <cutlass/gemm/kernel/sm90_gemm_tma_warpspecialized_pingpong.hpp>
// clang-format on

#include <random>

// CuTe asks for this beside the tensor maps, and there is no driver to link.
CUresult cuDriverGetVersion(int* version) {
  return static_cast<CUresult>(cudaDriverGetVersion(version));
}

namespace kimi::ptx {
namespace {

namespace gemm = cutlass::gemm;
namespace epilogue = cutlass::epilogue;
using namespace cute;
using cutlass::bfloat16_t;
using cutlass::half_t;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;
using GMMA::Major;
using Alone = Shape<_1, _1, _1>;  // The cluster.

// None is a multiple of the tile.
constexpr int kM = 136;
constexpr int kN = 264;
constexpr int kK = 520;
constexpr int kStages = 3;

using AlongK = GMMA::Layout_K_SW128_Atom<bfloat16_t>;
using AlongN = GMMA::Layout_MN_SW128_Atom<bfloat16_t>;

template <typename Policy, typename Tile, typename Mma, typename LayoutB, typename AtomB,
          typename CopyA = void>
using MainLoop =
    gemm::collective::CollectiveMma<Policy, Tile, bfloat16_t, gemm::TagToStrideA_t<RowMajor>,
                                    bfloat16_t, gemm::TagToStrideB_t<LayoutB>, Mma, SM90_TMA_LOAD,
                                    AlongK, CopyA, identity, SM90_TMA_LOAD, AtomB, void, identity>;

using Epilogue = epilogue::collective::detail::Sm90TmaWarpSpecializedAdapter<
    epilogue::collective::DefaultEpilogue<
        float, gemm::TagToStrideC_t<RowMajor>, gemm::TagToStrideC_t<RowMajor>,
        epilogue::thread::LinearCombination<float, 1, float, float,
                                            epilogue::thread::ScaleType::Nothing>,
        gemm::EpilogueDefault>>;

// Small integers, so that all sums are exact.
template <typename T = bfloat16_t>
std::vector<T> RandomMatrix(int size, int seed) {
  std::mt19937 random(seed);
  std::vector<T> values(size);
  for (T& value : values) value = T(static_cast<int>(random() % 9) - 4);
  return values;
}

template <typename Loop>
void CheckGemm(typename Loop::StrideB b_strides) {
  using Kernel = gemm::kernel::GemmUniversal<Shape<int, int, int>, Loop, Epilogue>;
  const std::vector<bfloat16_t> a = RandomMatrix(kM * kK, 1);
  const std::vector<bfloat16_t> b = RandomMatrix(kK * kN, 2);
  const DeviceArray device_a(a);
  const DeviceArray device_b(b);
  const DeviceArray<float> device_d(kM * kN);
  typename Kernel::Arguments arguments = {gemm::GemmUniversalMode::kGemm,
                                          {kM, kN, kK},
                                          {device_a, {kK, {}, 0}, device_b, b_strides},
                                          {{}, nullptr, {}, device_d, {kN, {}, 0}}};
  arguments.hw_info.sm_count = 2;  // So that a persistent block takes several tiles.
  arguments.hw_info.max_active_clusters = 2;
  ASSERT_TRUE(Kernel::can_implement(arguments));
  const typename Kernel::Params params = Kernel::to_underlying_arguments(arguments, nullptr);
  constexpr auto kEntry = cutlass::device_kernel<Kernel>;
  cudaFuncSetAttribute(kEntry, cudaFuncAttributeMaxDynamicSharedMemorySize,
                       Kernel::SharedStorageSize);
  kEntry<<<Kernel::get_grid_shape(params), Kernel::get_block_shape(), Kernel::SharedStorageSize>>>(
      params);
  ASSERT_THAT(Finish(), Succeeds());

  const std::vector<float> d = device_d.Read();
  for (int m = 0; m < kM; ++m) {
    for (int n = 0; n < kN; ++n) {
      float sum = 0;
      for (int k = 0; k < kK; ++k) {
        sum += float{a[m * kK + k]} * float{b[n * get<0>(b_strides) + k * get<1>(b_strides)]};
      }
      ASSERT_EQ(d[m * kN + n], sum) << "at " << m << ", " << n;
    }
  }
}

// All three are persistent, and move registers from the producer to two consuming warpgroups.
using Sharing = gemm::KernelTmaWarpSpecializedCooperative;
using TakingTurns = gemm::KernelTmaWarpSpecializedPingpong;
using TwoWarpgroups = Layout<Shape<_2, _1, _1>>;

TEST(CutlassSm90, MultipliesByAColumnMajorMatrix) {
  using Mma = decltype(make_tiled_mma(SM90_64x32x16_F32BF16BF16_SS<Major::K, Major::K>()));
  CheckGemm<MainLoop<gemm::MainloopSm90TmaGmmaWarpSpecialized<kStages, Alone, TakingTurns>,
                     Shape<_64, _32, _64>, Mma, ColumnMajor, AlongK>>({kK, {}, 0});
}

// A tile is two slabs of the swizzle wide.
TEST(CutlassSm90, MultipliesByARowMajorMatrix) {
  using Mma = decltype(make_tiled_mma(SM90_64x128x16_F32BF16BF16_SS<Major::K, Major::MN>(),
                                      TwoWarpgroups()));
  CheckGemm<MainLoop<gemm::MainloopSm90TmaGmmaWarpSpecialized<kStages, Alone, Sharing>,
                     Shape<_128, _128, _64>, Mma, RowMajor, AlongN>>({{}, kN, 0});
}

TEST(CutlassSm90, MultipliesFromRegisters) {
  using Mma =
      decltype(make_tiled_mma(SM90_64x32x16_F32BF16BF16_RS<Major::K, Major::K>(), TwoWarpgroups()));
  CheckGemm<MainLoop<gemm::MainloopSm90TmaGmmaRmemAWarpSpecialized<kStages, Alone, Sharing>,
                     Shape<_128, _32, _64>, Mma, ColumnMajor, AlongK,
                     Copy_Atom<SM75_U32x4_LDSM_N, bfloat16_t>>>({kK, {}, 0});
}

constexpr int kSide = 64;
using Square = Shape<Int<kSide>, Int<kSide>>;

// d = -a * transpose(b), with CuTe's layout of both operands, and its descriptors.
template <Major kMajor, typename Atom>
__global__ void MultiplyLaidOut(const half_t* a, const half_t* b, float* d) {
  __shared__ alignas(1024) half_t storage[2][kSide * kSide];
  const auto layout = tile_to_shape(Atom(), Square());
  const Tensor shared_a = make_tensor(make_smem_ptr(storage[0]), layout);
  const Tensor shared_b = make_tensor(make_smem_ptr(storage[1]), layout);
#pragma unroll 1
  for (int i = threadIdx.x; i < kSide * kSide; i += blockDim.x) {
    shared_a(i / kSide, i % kSide) = a[i];
    shared_b(i / kSide, i % kSide) = b[i];
  }
  tma_store_fence();
  __syncthreads();
  using Mma = SM90_64x64x16_F32F16F16_SS<kMajor, kMajor, GMMA::ScaleIn::Neg>;
  Tensor sums = make_tensor<float>(Int<kSide / 2>());
  clear(sums);
  warpgroup_fence_operand(sums);
  warpgroup_arrive();
#pragma unroll 1
  for (int k = 0; k < kSide / 16; ++k) {
    const auto describe = [&](const auto& operand) {
      const Tensor slice = local_tile(operand, Shape<Int<kSide>, _16>(), make_coord(0, k));
      return std::uint64_t{GMMA::make_gmma_desc<kMajor>(slice)};
    };
    const std::uint64_t descriptors[] = {describe(shared_a), describe(shared_b)};
    [&]<int... kI>(int_sequence<kI...>) { Mma::fma(descriptors[0], descriptors[1], sums[kI]...); }
    (make_int_sequence<kSide / 2>());
  }
  warpgroup_commit_batch();
  warpgroup_wait<0>();
  warpgroup_fence_operand(sums);
  for (int i = 0; i < kSide / 2; ++i) d[GMMA::CLayout_64x64()(threadIdx.x, i)] = sums[i];
}

TEST(CutlassSm90, LaysOutOperandsInEveryWay) {
  const std::vector a = RandomMatrix<half_t>(kSide * kSide, 1);
  const std::vector b = RandomMatrix<half_t>(kSide * kSide, 2);
  std::vector<float> expected(kSide * kSide);  // Column-major.
  for (int i = 0; i < kSide * kSide; ++i) {
    for (int k = 0; k < kSide; ++k) {
      expected[i] -= float{a[i % kSide * kSide + k]} * float{b[i / kSide * kSide + k]};
    }
  }
  const DeviceArray device_a(a);
  const DeviceArray device_b(b);
  for (const auto kernel : {MultiplyLaidOut<Major::K, GMMA::Layout_K_INTER_Atom<half_t>>,
                            MultiplyLaidOut<Major::K, GMMA::Layout_K_SW32_Atom<half_t>>,
                            MultiplyLaidOut<Major::K, GMMA::Layout_K_SW64_Atom<half_t>>,
                            MultiplyLaidOut<Major::MN, GMMA::Layout_MN_INTER_Atom<half_t>>,
                            MultiplyLaidOut<Major::MN, GMMA::Layout_MN_SW32_Atom<half_t>>,
                            MultiplyLaidOut<Major::MN, GMMA::Layout_MN_SW64_Atom<half_t>>}) {
    const DeviceArray<float> d(expected.size());
    kernel<<<1, 128>>>(device_a, device_b, d);
    ASSERT_THAT(Finish(), Succeeds());
    EXPECT_EQ(d.Read(), expected);
  }
}

}  // namespace
}  // namespace kimi::ptx

#else

TEST(CutlassSm90, Multiplies) { GTEST_SKIP() << "set KIMI_CUTLASS_DIR to the folder of CUTLASS"; }

#endif
