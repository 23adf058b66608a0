// The choice of experts as a kernel of its own. See routing.cuh.
#include <algorithm>

#include "cuda/kernels/routing.cuh"

namespace kimi::cuda {
namespace {

constexpr int kSelectThreads = 512;

__global__ void __launch_bounds__(kSelectThreads)
    SelectKernel(const __grid_constant__ SelectExperts params) {
  extern __shared__ float select_memory[];
  PrefetchBias(params.args);
  WaitForPrevious();
  SelectRow(params, blockIdx.x, select_memory);
}

}  // namespace

void Launch(Stream& stream, const SelectExperts& params) {
  const MoeSpec& spec = params.args.spec;
  const Index threads = std::min<Index>(RoundUp(spec.experts, kWarp), kSelectThreads);
  stream.Launch(SelectKernel,
                {dim3(params.args.rows), static_cast<int>(threads),
                 static_cast<int>(BytesOf<float>(SelectFloats(spec)))},
                params);
}

}  // namespace kimi::cuda
