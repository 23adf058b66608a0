// A kernel with the skeleton of attention, and each mistake that such a kernel invites.

#include <cuda_bf16.h>

#include <cmath>

#include "cuda/kernels/ptx.cuh"
#include "device_test.h"

namespace kimi::ptx {
namespace {

using namespace kimi::cuda;

enum class Flaw {
  kNone,
  kNoBarrierAfterCopies,
  kNoBarrierAfterWeights,
  kNoBarrierBeforeReuse,
  kLaxWait,
  kGlobalOverrun,
  kSharedOverrun,
  kMisalignedCopy,
  kDivergentBarrier,
  kTailNotZeroed,
  kNotTransposed,
};

constexpr int kTile = 16;
constexpr int kWidth = 64;
constexpr int kPitch = kWidth + 8;
constexpr int kTokens = 3 * kTile - 5;
constexpr int kStageBytes = kTile * kPitch * 2;

// out[q, col] = sum_t values[t, q] * values[t, col], for q below 16.
template <Flaw kFlaw>
__global__ void Pipeline(const __nv_bfloat16* values, float* out) {
  extern __shared__ __align__(16) __nv_bfloat16 stages[][kTile][kPitch];
  __shared__ __align__(16) __nv_bfloat16 weights[kTile][kTile + 8];
  const int row = threadIdx.x / 8;
  const int part = threadIdx.x % 8;
  const int lane = threadIdx.x % kWarp;
  const int first_col = threadIdx.x / kWarp * 16;
  const auto fetch = [&](int tile) {
    const int token = tile * kTile + row;
    const bool wanted = token < kTokens || kFlaw == Flaw::kTailNotZeroed;
    if (tile * kTile < kTokens) {
      CopyAsync<16>(
          SharedAddress(&stages[tile % 2 + (kFlaw == Flaw::kSharedOverrun)][row][8 * part]),
          values + (token + (kFlaw == Flaw::kGlobalOverrun ? 6 : 0)) * kWidth + 8 * part +
              (kFlaw == Flaw::kMisalignedCopy ? 4 : 0),
          wanted ? 16 : 0);
    }
    CommitCopies();
  };

  float sums[2][4] = {};
  fetch(0);
  for (int tile = 0; tile * kTile < kTokens; ++tile) {
    const auto& stage = stages[tile % 2];
    fetch(tile + 1);
    WaitForCopies<kFlaw == Flaw::kLaxWait ? 2 : 1>();
    if (kFlaw != Flaw::kNoBarrierAfterCopies) __syncthreads();
    for (int token = part; token < kTile; token += 8) {
      weights[row][token] =
          tile * kTile + token < kTokens ? stage[token][row] : __nv_bfloat16(0.0F);
    }
    if (kFlaw == Flaw::kDivergentBarrier ? lane < 16 : kFlaw != Flaw::kNoBarrierAfterWeights) {
      __syncthreads();
    }
    std::uint32_t a[4];
    std::uint32_t b[4];
    LoadMatrices(a, SharedAddress(&weights[lane % 16][lane / 16 * 8]));
    LoadMatrices<kFlaw != Flaw::kNotTransposed>(
        b, SharedAddress(&stage[lane % 16][first_col + lane / 16 * 8]));
    Mma(sums[0], a, b[0], b[1]);
    Mma(sums[1], a, b[2], b[3]);
    if (kFlaw != Flaw::kNoBarrierBeforeReuse) __syncthreads();
  }
  for (int i = 0; i < 8; ++i) {
    out[(lane / 4 + i % 4 / 2 * 8) * kWidth + first_col + i / 4 * 8 + lane % 4 * 2 + i % 2] =
        sums[i / 4][i % 4];
  }
}

class Planted : public testing::Test {
 protected:
  template <Flaw kFlaw>
  std::optional<Fault> Launch() {
    Pipeline<kFlaw><<<1, 128, 2 * kStageBytes>>>(values_, out_);
    return Finish();
  }

  // Small integers, so that all sums are exact.
  static float Value(int token, int col) {
    return static_cast<float>((token * 7 + col * col) % 11 - 5);
  }

  // The rest of the last tile is stale, as in a page of a cache.
  static std::vector<__nv_bfloat16> Values() {
    std::vector<__nv_bfloat16> values(3 * kTile * kWidth, NAN);
    for (int i = 0; i < kTokens * kWidth; ++i) values[i] = Value(i / kWidth, i % kWidth);
    return values;
  }

  static std::vector<float> Expected() {
    std::vector<float> sums(kTile * kWidth);
    for (int i = 0; i < kTile * kWidth; ++i) {
      for (int token = 0; token < kTokens; ++token)
        sums[i] += Value(token, i / kWidth) * Value(token, i % kWidth);
    }
    return sums;
  }

  DeviceArray<__nv_bfloat16> values_{Values()};
  DeviceArray<float> out_{kTile * kWidth};
};

TEST_F(Planted, NothingGivesTheRightAnswer) {
  ASSERT_THAT(Launch<Flaw::kNone>(), Succeeds());
  EXPECT_EQ(out_.Read(), Expected());
}

TEST_F(Planted, NoBarrierAfterCopies) {
  // Which it is depends on whether the other warp has reached its wait.
  EXPECT_THAT(
      Launch<Flaw::kNoBarrierAfterCopies>(),
      testing::AnyOf(FailsWith(FaultKind::kSharedRace), FailsWith(FaultKind::kAsyncInFlight),
                     FailsWith(FaultKind::kUninitializedRead)));
}

TEST_F(Planted, NoBarrierAfterWeights) {
  EXPECT_THAT(Launch<Flaw::kNoBarrierAfterWeights>(),
              testing::AnyOf(FailsWith(FaultKind::kSharedRace, "weights"),
                             FailsWith(FaultKind::kUninitializedRead, "weights")));
}

TEST_F(Planted, NoBarrierBeforeAStageIsReused) {
  // Which it is depends on whether the late read or the early copy comes first.
  EXPECT_THAT(
      Launch<Flaw::kNoBarrierBeforeReuse>(),
      testing::AnyOf(FailsWith(FaultKind::kSharedRace), FailsWith(FaultKind::kAsyncInFlight)));
}

TEST_F(Planted, LaxWait) {
  EXPECT_THAT(Launch<Flaw::kLaxWait>(), FailsWith(FaultKind::kAsyncInFlight));
}

TEST_F(Planted, GlobalOverrun) {
  EXPECT_THAT(Launch<Flaw::kGlobalOverrun>(), FailsWith(FaultKind::kOutOfBounds));
}

TEST_F(Planted, SharedOverrun) {
  EXPECT_THAT(Launch<Flaw::kSharedOverrun>(), FailsWith(FaultKind::kOutOfBounds, "shared"));
}

TEST_F(Planted, MisalignedCopy) {
  EXPECT_THAT(Launch<Flaw::kMisalignedCopy>(), FailsWith(FaultKind::kMisaligned));
}

TEST_F(Planted, DivergentBarrier) {
  EXPECT_THAT(Launch<Flaw::kDivergentBarrier>(), FailsWith(FaultKind::kDivergentBarrier));
}

TEST_F(Planted, TailNotZeroed) {
  ASSERT_THAT(Launch<Flaw::kTailNotZeroed>(), Succeeds());
  EXPECT_THAT(out_.Read(), testing::Each(testing::IsNan()));
}

TEST_F(Planted, NotTransposed) {
  ASSERT_THAT(Launch<Flaw::kNotTransposed>(), Succeeds());
  EXPECT_NE(out_.Read(), Expected());
}

TEST_F(Planted, SharedMemoryOptInForgotten) {
  constexpr int kBytes = 64 * 1024;
  Pipeline<Flaw::kNone><<<1, 128, kBytes>>>(values_, out_);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidValue);
  ASSERT_EQ(cudaFuncSetAttribute(Pipeline<Flaw::kNone>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                 kBytes),
            cudaSuccess);
  Pipeline<Flaw::kNone><<<1, 128, kBytes>>>(values_, out_);
  EXPECT_THAT(Finish(), Succeeds());
}

TEST_F(Planted, AFaultNamesItsKernelAndLine) {
  const std::optional<Fault> fault = Launch<Flaw::kLaxWait>();
  ASSERT_THAT(fault, FailsWith(FaultKind::kAsyncInFlight, "Pipeline"));
  EXPECT_THAT(fault->location.file, testing::EndsWith("pipeline_test.cu"));
  EXPECT_GT(fault->location.line, 0);
}

}  // namespace
}  // namespace kimi::ptx
