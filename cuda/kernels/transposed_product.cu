// The product with each head's transpose: out[col] = sum_r W[r, col] * x[r]. Attention absorbs
// key_up with it, where a checkpoint stores that matrix the other way round.
// Work:     a block takes 32 columns of one head for up to 8 rows of x. It holds 128 rows of
//           weights in registers, which it has loaded before the previous kernel ends. That is for
//           key_up's usual encodings; all others share a kernel that holds 32.
// Numerics: float32 sums in a fixed order. The matrices are too small to gain from tensor cores.
#include "cuda/kernels/product.cuh"
#include "cuda/kernels/weights.cuh"

namespace kimi::cuda {
namespace {

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarp;
constexpr int kSpan = 8 * kWarps;
constexpr int kRows = 8;

struct Params {
  Product product;
  bool round;
};

// For one encoding, or if none is given, for any.
template <Encoding... kOf>
__global__ void __launch_bounds__(kThreads, ((kOf == Encoding::kBf16) || ...) ? 8 : 4)
    TransposedProduct(const __grid_constant__ Params params) {
  constexpr int kHeld = sizeof...(kOf) > 0 ? 4 : 1;  // Rows of weights in a lane.
  __shared__ float sums[kRows][kWarps][kWarp];
  const Product& product = params.product;
  const int groups = (product.cols() + kGroupCols - 1) / kGroupCols;
  const int group = blockIdx.x % groups;
  const int head = blockIdx.y;
  const int warp = threadIdx.x / kWarp;
  const int lane = threadIdx.x % kWarp;
  const int first_x = blockIdx.x / groups * kRows;
  const int count = min(kRows, product.rows - first_x);
  const int inputs = product.outputs;
  int col = 0;

  for (int first = 0; first < inputs; first += kHeld * kSpan) {
    WeightQuads weights[kHeld];
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      const int input = min(first + i * kSpan + static_cast<int>(threadIdx.x) / 4, inputs - 1);
      const int row = product.first_row + head * product.head_stride + input;
      if constexpr (sizeof...(kOf) > 0) {
        weights[i] = LoadWeights<kOf...>(product.weights, row, group, lane % 4);
      } else {
        // Were these seen not to change, every decoder's offsets would be kept in registers.
        int2 part = {group, lane % 4};
        asm volatile("" : "+r"(part.x), "+r"(part.y));
        weights[i] = LoadWeights(product.weights, row, part.x, part.y);
      }
    }
    if (params.round) {
#pragma unroll
      for (WeightQuads& held : weights) {
        held.values[0] = RoundToBf16(held.values[0]);
        held.values[1] = RoundToBf16(held.values[1]);
      }
    }
    col = (lane < 16 ? weights[0].cols[0] : weights[0].cols[1]) + lane / 4 % 4;
    if (first == 0) WaitForPrevious();

    for (int row = 0; row < count; ++row) {
      const Index start = (first_x + row) * product.x.row_stride + head * product.x.head_stride;
      Octet partial = {};
#pragma unroll
      for (int i = 0; i < kHeld; ++i) {
        const int input = first + i * kSpan + threadIdx.x / 4;
        float x = input < inputs ? Load(product.x, start + input) : 0;
        if (params.round) x = RoundToBf16(x);
        const auto [low, high] = weights[i].values;
        const Octet values = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
        for (int j = 0; j < 8; ++j) partial[j] = fmaf(values[j], x, partial[j]);
      }
      const float sum = SumAcrossGroups(partial);
      sums[row][warp][lane] = first == 0 ? sum : sums[row][warp][lane] + sum;
    }
  }

  __syncthreads();
  for (int row = warp; row < count && col < product.cols(); row += kWarps) {
    float sum = 0;
#pragma unroll
    for (int from = 0; from < kWarps; ++from) sum += sums[row][from][lane];
    Store(product.out,
          (first_x + row) * product.out.row_stride + head * product.out.head_stride + col, sum);
  }
}

}  // namespace

void LaunchTransposedProduct(Stream& stream, const Product& product, bool round) {
  const dim3 blocks(CeilDiv(product.rows, kRows) * CeilDiv(product.cols(), kGroupCols),
                    product.heads);
  const Encoding encoding = product.weights.encoding;
  stream.Launch(encoding == Encoding::kBf16   ? TransposedProduct<Encoding::kBf16>
                : encoding == Encoding::kFp8  ? TransposedProduct<Encoding::kFp8>
                : encoding == Encoding::kQ8_0 ? TransposedProduct<Encoding::kQ8_0>
                                              : TransposedProduct<>,
                {blocks, kThreads}, Params{product, round});
}

}  // namespace kimi::cuda
