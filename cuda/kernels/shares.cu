// Work: a thread takes one value. Zeroing is a kernel, so that its neighbours still start early.
#include "backend/operations.h"
#include "cuda/kernels/ptx.cuh"
#include "cuda/kernels/shares.h"

namespace kimi::cuda {
namespace {

constexpr int kThreads = 256;

LaunchShape ShapeFor(Index values) { return {dim3(CeilDiv(values, kThreads)), kThreads}; }

__device__ Index ThreadInGrid() { return Index{blockIdx.x} * kThreads + threadIdx.x; }

__global__ void __launch_bounds__(kThreads) ZeroKernel(const __grid_constant__ ZeroArgs args) {
  const Index i = ThreadInGrid();
  WaitForPrevious();
  if (i < args.block.size()) args.block.data[i] = 0;
}

__global__ void __launch_bounds__(kThreads)
    KeepExpertsKernel(const __grid_constant__ KeepExpertsArgs args) {
  const Index i = ThreadInGrid();
  WaitForPrevious();
  if (i >= args.rows * args.per_row) return;
  const std::int32_t expert = args.choices[i];
  if (expert < args.first || expert >= args.end) args.choices[i] = kNoExpert;
}

}  // namespace

void Launch(Stream& stream, const ZeroArgs& args) {
  stream.Launch(ZeroKernel, ShapeFor(args.block.size()), args);
}

void Launch(Stream& stream, const KeepExpertsArgs& args) {
  stream.Launch(KeepExpertsKernel, ShapeFor(args.rows * args.per_row), args);
}

}  // namespace kimi::cuda
