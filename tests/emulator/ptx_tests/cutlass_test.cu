// NVIDIA's stock GEMM is an oracle for cp.async, ldmatrix and mma that shares no reading of the
// manual with the interpreter or with our kernels.

#include "device_test.h"

#ifdef KIMI_HAVE_CUTLASS

#include <cutlass/gemm/device/gemm.h>

#include <random>

namespace kimi::ptx {
namespace {

using cutlass::bfloat16_t;
using cutlass::gemm::GemmShape;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

// None is a multiple of the tile.
constexpr int kM = 136;
constexpr int kN = 264;
constexpr int kK = 520;

std::vector<bfloat16_t> RandomMatrix(int size, int seed) {
  std::mt19937 random(seed);
  std::vector<bfloat16_t> values(size);
  for (bfloat16_t& value : values) value = bfloat16_t(std::normal_distribution<float>()(random));
  return values;
}

// `kDepth` is that of the instruction.
template <typename LayoutB, int kDepth = 16>
void CheckGemm(int b_pitch) {
  using Gemm = cutlass::gemm::device::Gemm<bfloat16_t, RowMajor, bfloat16_t, LayoutB, float,
                                           RowMajor, float, cutlass::arch::OpClassTensorOp,
                                           cutlass::arch::Sm80, GemmShape<128, 128, 64>,
                                           GemmShape<64, 64, 64>, GemmShape<16, 8, kDepth>>;
  const std::vector<bfloat16_t> a = RandomMatrix(kM * kK, 1);
  const std::vector<bfloat16_t> b = RandomMatrix(kK * kN, 2);
  const DeviceArray device_a(a);
  const DeviceArray device_b(b);
  const DeviceArray<float> device_d(kM * kN);
  // Its main loop reads one stage ahead, and drops what it read.
  const ScopedChecks checks({.uninitialized_shared = false});
  ASSERT_EQ(Gemm()({{kM, kN, kK},
                    {device_a, kK},
                    {device_b, b_pitch},
                    {device_d, kN},
                    {device_d, kN},
                    {1, 0}}),
            cutlass::Status::kSuccess);
  ASSERT_THAT(Finish(), Succeeds());

  const std::vector<float> d = device_d.Read();
  const LayoutB layout(b_pitch);
  for (int m = 0; m < kM; ++m) {
    for (int n = 0; n < kN; ++n) {
      double sum = 0;
      for (int k = 0; k < kK; ++k) sum += double{float{a[m * kK + k]}} * float{b[layout({k, n})]};
      ASSERT_NEAR(d[m * kN + n], sum, 1e-4) << "at " << m << ", " << n;
    }
  }
}

TEST(Cutlass, MultipliesByAColumnMajorMatrix) { CheckGemm<ColumnMajor>(kK); }
TEST(Cutlass, MultipliesByARowMajorMatrix) { CheckGemm<RowMajor>(kN); }
TEST(Cutlass, MultipliesEightInputsAtATime) { CheckGemm<ColumnMajor, 8>(kK); }

}  // namespace
}  // namespace kimi::ptx

#else

TEST(Cutlass, Multiplies) { GTEST_SKIP() << "set KIMI_CUTLASS_DIR to the folder of CUTLASS"; }

#endif
