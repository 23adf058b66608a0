// The grouped product: out = act(gate * x, up * x) or down * x, each choice by its expert.
// Layout:   weights are wgmma's operand A, decoded in registers, and a tile's rows of x are its N.
//           See grouped_stages.cuh, and docs/kernels/experts.md for the budget.
// Work:     one block on each multiprocessor works through jobs of up to 192 choices by 256 rows of
//           weights. Two warpgroups multiply. Of the third, one warp plans the jobs, one loads
//           weights and two load x, each as far ahead as its ring allows.
// Numerics: as the portable tensor-core product: weights and x in bf16, float32 sums in a fixed
//           order, and the common factors of NVFP4 and W4A8 applied to the sums.
// Limits:   widths in whole groups, and the encodings of SuitsGroupedProduct(), which experts may
//           mix. Reference: the plain product, rounding.
#include <algorithm>
#include <array>

#include "cuda/kernels/hopper/grouped_loaders.cuh"
#include "cuda/kernels/hopper/grouped_multiplier.cuh"
#include "cuda/tensor_map.h"

namespace kimi::cuda::hopper {
namespace {

using namespace grouped;

constexpr int kThreads = kMultiplyingWarps * kWarp + kWarpgroup;

// ptxas puts wgmma's operands from register 24 up, so 232 would be too few.
constexpr int kLoaderRegisters = 24;
constexpr int kMultiplierRegisters = 240;

constexpr int kRoundingThreads = 256;

// A lane rounds two pairs, and swaps one with the lane that has the same two of the next part.
__global__ void __launch_bounds__(kRoundingThreads)
    RoundInterleavedKernel(const __grid_constant__ RoundInterleaved params) {
  constexpr int kBlockCols = 4 * kRoundingThreads;
  const Index first = Index{blockIdx.x} * kBlockCols;
  const int cols = static_cast<int>(min(params.count - first, Index{kBlockCols}));
  const int col = 4 * threadIdx.x;
  WaitForPrevious();
  const uint2 pairs = PackBf16(LoadQuad({const_cast<float*>(params.x) + first}, col, cols));
  const int c = col % kGroupCols / 8;
  const bool odd = c % 2 != 0;
  const std::uint32_t other = __shfl_xor_sync(kAllLanes, odd ? pairs.x : pairs.y, 2);
  const int i = col % 8 / 2 + odd;
  if (col >= cols) return;
  static_cast<uint2*>(params.out)[(first + col / kGroupCols * kGroupCols) / 4 + 2 * i + c / 2] =
      odd ? uint2{other, pairs.y} : uint2{pairs.x, other};
}

__global__ void __launch_bounds__(kThreads, 1)
    GroupedProductKernel(const __grid_constant__ Params params) {
  __shared__ Shared shared;
  extern __shared__ uint4 stages[];
  const std::uint32_t slabs = RoundUp(SharedAddress(stages), kSwizzleAlignment);
  const bool gated = params.product.gated;
  if (threadIdx.x == 0) {
    const int slab_warps = gated ? kSlabWarps : 1;
    for (Job& job : shared.jobs) job.handover.Init(kWarp, kMultiplyingWarps + 1 + slab_warps);
    for (Handover& panel : shared.panels) panel.Init(kWarp, kMultiplyingWarps);
    for (Handover& slab : shared.slabs)
      slab.Init(gated ? kSlabWarps * kWarp : 1, kMultiplyingWarps);
    FenceAsyncProxy();
    if (!gated) Prefetch(params.x_map);
  }
  __syncthreads();
  WaitForPrevious();

  const int warp = Uniform(threadIdx.x / kWarp);
  if (warp < kMultiplyingWarps) {
    ClaimRegisters<kMultiplierRegisters>();
    Operands operands(params, shared, slabs);
    for (const Job& job : Jobs(shared)) MultiplyJob(params.product, job, operands);
    return;
  }
  ReleaseRegisters<kLoaderRegisters>();
  const int role = warp - kMultiplyingWarps;
  if (role == 0) {
    PlanJobs(params, shared);
  } else if (role == 1) {
    LoadPanels(params, shared, slabs + params.slabs * kSlabBytes);
  } else if (gated) {
    GatherSlabs(params, shared, slabs);
  } else if (role == 2) {
    LoadSlabs(params, shared, slabs);
  }
  CommitCopies();
  WaitForCopies<0>();
}

}  // namespace

void Launch(Stream& stream, const RoundInterleaved& params) {
  stream.Launch(RoundInterleavedKernel,
                {dim3(CeilDiv(params.count, 4 * kRoundingThreads)), kRoundingThreads}, params);
}

void Launch(Stream& stream, const GroupedProduct& product) {
  constexpr int kRoom = kHopperSharedBytes - static_cast<int>(sizeof(Shared)) - kSwizzleAlignment;
  Params params{.product = product, .panels = std::clamp(product.weight_stages, 2, kMostPanels)};
  params.passes = static_cast<int>(CeilDiv(product.outputs, params.JobOutputs()));
  params.slabs = std::min((kRoom - params.panels * kPanelBytes) / kSlabBytes, kMostSlabs);
  if (!product.gated) {
    const std::array<TensorAxis, 2> axes = {
        {{product.cols, kSlabCols}, {product.rows, kBoxRows, 2 * Index{product.cols}}}};
    params.x_map = MapTensor(stream, product.x, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, axes,
                             CU_TENSOR_MAP_SWIZZLE_128B);
  }
  // There is at most one for each 64 bytes of scratch, so 32 bits count them.
  const Index jobs = Index{product.choices.max_tiles} * params.passes;
  stream.Launch(GroupedProductKernel,
                {dim3(std::min<Index>(jobs, stream.gpu().multiprocessors)), kThreads,
                 kSwizzleAlignment + params.slabs * kSlabBytes + params.panels * kPanelBytes,
                 kHopperSharedBytes},
                params);
}

}  // namespace kimi::cuda::hopper
