// The plain product: out = W * x in float32, for every encoding, scale layout and width.
// Work:     four lanes take one output for up to 8 rows at a time; a block takes 32 outputs.
// Numerics: weights decoded exactly, float32 sums in a fixed order.
// It serves `exact`, and is what the tensor-core kernel must equal when told to round as that does.
#include "cuda/kernels/product.cuh"
#include "cuda/kernels/weights.cuh"

namespace kimi::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kOutputs = kThreads / 4;
constexpr int kRows = 8;

struct Params {
  Product product;
  bool round;
};

// The products of one row of weights with `count` rows of x, in all four lanes.
__device__ void Multiply(const Params& params, const Matrix& matrix, int weight_row,
                         const RowOffsets* rows, int count, float (&sums)[kRows]) {
  const Product& product = params.product;
#pragma unroll
  for (float& sum : sums) sum = 0;
  for (int group = 0; group * kGroupCols < product.cols(); ++group) {
    WeightQuads weights = LoadWeights(matrix, weight_row, group, threadIdx.x % 4);
    if (params.round) {
#pragma unroll
      for (float4& quad : weights.values) quad = RoundToBf16(quad);
    }
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      if (row >= count) break;
      const Activations x = product.x.From(rows[row].x);
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const float4 quad = LoadQuad(x, weights.cols[i], product.cols());
        sums[row] = AddDot(sums[row], weights.values[i], params.round ? RoundToBf16(quad) : quad);
      }
    }
  }
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    if (row >= count) break;
    sums[row] += __shfl_xor_sync(kAllLanes, sums[row], 1);
    sums[row] += __shfl_xor_sync(kAllLanes, sums[row], 2);
  }
}

__global__ void __launch_bounds__(kThreads, 1) PlainProduct(const __grid_constant__ Params params) {
  __shared__ RowOffsets rows[kRows];
  const Product& product = params.product;
  const int blocks = (product.outputs + kOutputs - 1) / kOutputs;
  const int head = blockIdx.y;
  const int output = blockIdx.x % blocks * kOutputs + threadIdx.x / 4;
  const int weight_row =
      product.first_row + head * product.head_stride + min(output, product.outputs - 1);
  WaitForPrevious();
  const ExpertTile tile = FindTile(product, blockIdx.x / blocks);

  for (int first = 0; first < tile.count; first += kRows) {
    const int count = min(kRows, tile.count - first);
    __syncthreads();
    if (threadIdx.x < count)
      rows[threadIdx.x] = OffsetsOf(product, tile, first + threadIdx.x, head);
    __syncthreads();
    if (output / 8 * 8 >= product.outputs) continue;

    float results[kRows] = {};
#pragma unroll 1
    for (int up = 0; up <= int{product.gated}; ++up) {
      float sums[kRows];
      Multiply(params, MatrixOf(product, tile, up != 0), weight_row, rows, count, sums);
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        if (row >= count) break;
        results[row] = up != 0 ? Activate(product.activation, results[row], sums[row]) : sums[row];
      }
    }
    if (output >= product.outputs || threadIdx.x % 4 != 0) continue;
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      if (row >= count) break;
      const Index at = rows[row].out + output;
      Store(product.out, at, results[row] + (product.accumulate ? Load(product.out, at) : 0));
    }
  }
}

}  // namespace

void LaunchPlainProduct(Stream& stream, const Product& product, bool round) {
  const dim3 blocks(product.tiles() * CeilDiv(product.outputs, kOutputs), product.heads);
  stream.Launch(PlainProduct, {blocks, kThreads}, Params{product, round});
}

}  // namespace kimi::cuda
