// NVIDIA's stock sm_90 GEMMs are an oracle for TMA, mbarriers and wgmma that shares no reading of
// the manual with the interpreter or with our kernels. They also show that the checks for races
// admit what is right.

#include "device_test.h"

#ifdef KIMI_HAVE_CUTLASS

// clang-format off: CUTLASS's headers depend on their order.
#include <cutlass/device_kernel.h>
#include <cute/tensor.hpp>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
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
using cutlass::arch::OpClassTensorOp;
using cutlass::arch::Sm90;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;
using Alone = Shape<_1, _1, _1>;

// None is a multiple of the tile.
constexpr int kM = 136;
constexpr int kN = 264;
constexpr int kK = 520;
constexpr int kStages = 3;

template <typename Tile, typename LayoutB, typename Schedule>
using FromShared = typename gemm::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, bfloat16_t, RowMajor, 8, bfloat16_t, LayoutB, 8, float, Tile, Alone,
    gemm::collective::StageCount<kStages>, Schedule>::CollectiveOp;

// The builder keeps 16-bit operands in shared memory, so this main loop is put together by hand.
template <typename Tile>
using FromRegisters = gemm::collective::CollectiveMma<
    gemm::MainloopSm90TmaGmmaRmemAWarpSpecialized<kStages, Alone,
                                                  gemm::KernelTmaWarpSpecializedCooperative>,
    Tile, bfloat16_t, gemm::TagToStrideA_t<RowMajor>, bfloat16_t, gemm::TagToStrideB_t<ColumnMajor>,
    decltype(make_tiled_mma(GMMA::rs_op_selector<bfloat16_t, bfloat16_t, float, Tile>(),
                            Layout<Shape<_2, _1, _1>>())),
    SM90_TMA_LOAD, GMMA::Layout_K_SW128_Atom<bfloat16_t>, Copy_Atom<SM75_U32x4_LDSM_N, bfloat16_t>,
    identity, SM90_TMA_LOAD, GMMA::Layout_K_SW128_Atom<bfloat16_t>, void, identity>;

template <typename Tile, typename Out, typename Schedule>
using Epilogue = typename epilogue::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, Tile, Alone, epilogue::collective::EpilogueTileAuto, float, float, void,
    RowMajor, 8, Out, RowMajor, 8, Schedule>::CollectiveOp;

// Small integers, so that all sums are exact.
std::vector<bfloat16_t> RandomMatrix(int size, int seed) {
  std::mt19937 random(seed);
  std::vector<bfloat16_t> values(size);
  for (bfloat16_t& value : values) value = bfloat16_t(static_cast<int>(random() % 9) - 4);
  return values;
}

template <typename MainLoop, typename End>
void CheckGemm(typename MainLoop::StrideB b_strides) {
  using Kernel = gemm::kernel::GemmUniversal<Shape<int, int, int>, MainLoop, End>;
  using Out = typename End::ElementD;
  const std::vector<bfloat16_t> a = RandomMatrix(kM * kK, 1);
  const std::vector<bfloat16_t> b = RandomMatrix(kK * kN, 2);
  const DeviceArray device_a(a);
  const DeviceArray device_b(b);
  const DeviceArray<Out> device_d(kM * kN);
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

  const std::vector<Out> d = device_d.Read();
  for (int m = 0; m < kM; ++m) {
    for (int n = 0; n < kN; ++n) {
      float sum = 0;
      for (int k = 0; k < kK; ++k) {
        sum += float{a[m * kK + k]} * float{b[n * get<0>(b_strides) + k * get<1>(b_strides)]};
      }
      ASSERT_EQ(float{d[m * kN + n]}, float{Out(sum)}) << "at " << m << ", " << n;
    }
  }
}

TEST(CutlassSm90, MultipliesByAColumnMajorMatrix) {
  using Tile = Shape<_64, _32, _64>;
  CheckGemm<FromShared<Tile, ColumnMajor, gemm::KernelTmaWarpSpecialized>,
            Epilogue<Tile, float, epilogue::NoSmemWarpSpecialized>>({kK, {}, 0});
}

// Two warpgroups take turns. A tile is two slabs of the swizzle wide.
TEST(CutlassSm90, MultipliesByARowMajorMatrix) {
  using Tile = Shape<_64, _128, _64>;
  CheckGemm<FromShared<Tile, RowMajor, gemm::KernelTmaWarpSpecializedPingpong>,
            Epilogue<Tile, bfloat16_t, epilogue::TmaWarpSpecialized>>({{}, kN, 0});
}

TEST(CutlassSm90, MultipliesFromRegisters) {
  using Tile = Shape<_128, _32, _64>;
  CheckGemm<FromRegisters<Tile>,
            Epilogue<Tile, bfloat16_t, epilogue::TmaWarpSpecializedCooperative>>({kK, {}, 0});
}

}  // namespace
}  // namespace kimi::ptx

#else

TEST(CutlassSm90, Multiplies) { GTEST_SKIP() << "set KIMI_CUTLASS_DIR to the folder of CUTLASS"; }

#endif
