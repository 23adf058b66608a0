// Work:     a thread takes four values of a row, and a block a row or a stretch of one.
// Numerics: float32, with sums in a fixed order.
#include <algorithm>

#include "cuda/kernels/norm.cuh"
#include "cuda/kernels/rows.h"
#include "cuda/kernels/weights.cuh"

namespace kimi::cuda {
namespace {

constexpr int kThreads = 256;

// Enough whole warps for one quad each, up to a block.
int ThreadsFor(Index cols) {
  return static_cast<int>(std::min<Index>(RoundUp(CeilDiv(cols, 4), kWarp), kThreads));
}

LaunchShape QuadShape(Index rows, Index cols) {
  const int threads = ThreadsFor(cols);
  return {dim3(rows, CeilDiv(cols, 4 * threads)), threads};
}

__device__ int ThreadInRow() { return blockIdx.y * blockDim.x + threadIdx.x; }
__device__ Activations BlockRow(const Activations& x) { return x.From(blockIdx.x * x.row_stride); }

__global__ void __launch_bounds__(kThreads)
    NormRowsKernel(const __grid_constant__ NormRows params) {
  const Norm& norm = params.norm;
  const int cols = params.cols;
  const auto* x =
      static_cast<const float*>(BlockRow(params.x).data) + blockIdx.y * params.x.head_stride;
  const Activations rounded =
      BlockRow(params.rounded).From(blockIdx.y * params.rounded.head_stride);
  WaitForPrevious();
  ForEachNormed(norm, x, cols, cols, [&](int col, float4 v) {
    if (norm.present()) StoreQuad({norm.out + Index{blockIdx.x} * cols}, col, cols, v);
    if (params.rounded.data != nullptr) static_cast<uint2*>(rounded.data)[col / 4] = PackBf16(v);
  });
}

__global__ void __launch_bounds__(kThreads)
    DecodeRowsKernel(const __grid_constant__ DecodeRows params) {
  const int cols = static_cast<int>(params.matrix.cols);
  const int group = ThreadInRow() / 4;
  WaitForPrevious();
  if (group * kGroupCols >= cols) return;
  const int row = params.indices != nullptr ? params.indices[blockIdx.x] : blockIdx.x;
  const WeightQuads quads = LoadWeights(params.matrix, row, group, threadIdx.x % 4);
#pragma unroll
  for (int i = 0; i < 2; ++i) StoreQuad(BlockRow(params.out), quads.cols[i], cols, quads.values[i]);
}

__global__ void __launch_bounds__(kThreads)
    ActivateRowsKernel(const __grid_constant__ ActivateRows params) {
  const int col = 4 * ThreadInRow();
  WaitForPrevious();
  const float4 gate = LoadQuad(BlockRow(params.gate), col, params.cols);
  const float4 up = LoadQuad(BlockRow(params.up), col, params.cols);
  const auto act = [&](float g, float u) { return Activate(params.activation, g, u); };
  StoreQuad(BlockRow(params.out), col, params.cols,
            {act(gate.x, up.x), act(gate.y, up.y), act(gate.z, up.z), act(gate.w, up.w)});
}

__global__ void __launch_bounds__(kThreads) GateKernel(const __grid_constant__ GateArgs args) {
  const int col = 4 * ThreadInRow();
  const int cols = static_cast<int>(args.width);
  const Activations row{args.x + blockIdx.x * args.width};
  WaitForPrevious();
  const float4 x = LoadQuad(row, col, cols);
  const float4 g = LoadQuad({const_cast<float*>(args.gates) + blockIdx.x * args.width}, col, cols);
  StoreQuad(row, col, cols, {Gated(x.x, g.x), Gated(x.y, g.y), Gated(x.z, g.z), Gated(x.w, g.w)});
}

__global__ void __launch_bounds__(kThreads)
    SumChoicesKernel(const __grid_constant__ SumChoices params) {
  const int col = 4 * ThreadInRow();
  const Activations out{params.out + Index{blockIdx.x} * params.cols};
  const Index first = Index{blockIdx.x} * params.per_row;
  const Activations results = params.results.From(first * params.results.row_stride);
  WaitForPrevious();
  float4 sum = params.accumulate ? LoadQuad(out, col, params.cols) : float4{};
  const auto add = [&](int k, float4 v) {
    sum = AddScaled(sum, params.routing.weights[first + k], v);
  };
  const auto chosen = [&](int k) { return params.routing.experts[first + k] != kNoExpert; };
  if (results.element == Element::kBf16 && col + 4 <= params.cols) {
    // With no branch in the loop, its loads go out together.
    const auto* quads = static_cast<const uint2*>(results.data);
#pragma unroll 8
    for (int k = 0; k < params.per_row; ++k) {
      const uint2 quad = chosen(k) ? quads[(k * results.row_stride + col) / 4] : uint2{};
      add(k, UnpackBf16(quad));
    }
  } else {
    for (int k = 0; k < params.per_row; ++k) {
      if (chosen(k)) add(k, LoadQuad(results.From(k * results.row_stride), col, params.cols));
    }
  }
  StoreQuad(out, col, params.cols, sum);
}

__global__ void __launch_bounds__(kThreads) AddRowsKernel(const __grid_constant__ AddRows params) {
  const int col = 4 * ThreadInRow();
  const Index start = Index{blockIdx.x} * params.cols;
  const Activations x{const_cast<float*>(params.x) + start};
  const Activations out{params.out + start};
  WaitForPrevious();
  StoreQuad(out, col, params.cols,
            AddScaled(LoadQuad(out, col, params.cols), 1, LoadQuad(x, col, params.cols)));
}

__global__ void __launch_bounds__(kThreads) GatherKernel(const __grid_constant__ GatherArgs args) {
  const int col = 4 * ThreadInRow();
  const int cols = static_cast<int>(args.width);
  WaitForPrevious();
  const Activations from{const_cast<float*>(args.x) + args.indices[blockIdx.x] * args.width};
  StoreQuad({args.out + blockIdx.x * args.width}, col, cols, LoadQuad(from, col, cols));
}

// A logit and its index make one key, whose largest names the best token or a value that is not
// finite. The largest of integers does not depend on the order in which they meet.
__global__ void __launch_bounds__(kThreads)
    BestTokenKernel(const __grid_constant__ FindBestToken params) {
  constexpr unsigned long long kNotFinite = ~0ULL;
  const int count = static_cast<int>(params.args.count);
  const int col = 4 * (blockIdx.x * blockDim.x + threadIdx.x);
  WaitForPrevious();
  const float4 quad = LoadQuad({const_cast<float*>(params.args.logits)}, col, count);
  const float logits[] = {quad.x, quad.y, quad.z, quad.w};
  unsigned long long best = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const auto key = static_cast<unsigned long long>(OrderedKey(logits[i])) << 32 |
                     static_cast<unsigned>(INT_MAX - (col + i));
    if (col + i < count) best = max(best, isfinite(logits[i]) ? key : kNotFinite);
  }
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    best = max(best, __shfl_xor_sync(kAllLanes, best, distance));
  }
  if (threadIdx.x % kWarp == 0) atomicMax(params.best, best);
  if (IsLastToArrive(params.arrivals, gridDim.x) && threadIdx.x == 0) {
    best = atomicExch(params.best, 0);
    *params.args.token = best == kNotFinite ? -1 : INT_MAX - static_cast<int>(best & INT_MAX);
  }
}

}  // namespace

void Launch(Stream& stream, const NormRows& params) {
  stream.Launch(NormRowsKernel, {dim3(params.rows, params.heads), ThreadsFor(params.cols)}, params);
}

void Launch(Stream& stream, const DecodeRows& params) {
  // Here a thread takes eight values.
  const Index threads = RoundUp(params.matrix.cols, kGroupCols) / 8;
  stream.Launch(DecodeRowsKernel, QuadShape(params.rows, 4 * threads), params);
}

void Launch(Stream& stream, const ActivateRows& params) {
  stream.Launch(ActivateRowsKernel, QuadShape(params.rows, params.cols), params);
}

void Launch(Stream& stream, const SumChoices& params) {
  stream.Launch(SumChoicesKernel, QuadShape(params.rows, params.cols), params);
}

void Launch(Stream& stream, const AddRows& params) {
  stream.Launch(AddRowsKernel, QuadShape(params.rows, params.cols), params);
}

void Launch(Stream& stream, const GateArgs& args) {
  stream.Launch(GateKernel, QuadShape(args.rows, args.width), args);
}

void Launch(Stream& stream, const GatherArgs& args) {
  stream.Launch(GatherKernel, QuadShape(args.rows, args.width), args);
}

void Launch(Stream& stream, const FindBestToken& params) {
  const int threads = ThreadsFor(params.args.count);
  stream.Launch(BestTokenKernel, {dim3(CeilDiv(params.args.count, 4 * threads)), threads}, params);
}

cudaError_t ProbeKernels() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, GatherKernel);
}

}  // namespace kimi::cuda
