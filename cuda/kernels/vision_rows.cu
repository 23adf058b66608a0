// Work:     a block takes a row, and a thread a few quads of it, whose loads go out together.
// Numerics: float32, with sums in a fixed order. A norm's variance is taken about its mean.
// Limits:   any width. Vectors and the table are read in quads, which their padding allows.
#include <algorithm>

#include "cuda/kernels/norm.cuh"
#include "cuda/kernels/vision_rows.h"

namespace kimi::cuda {
namespace {

constexpr int kMostThreads = 512;
constexpr int kBatch = 4;

LaunchShape RowShape(Index rows, Index cols, Index cols_each = 4 * kBatch) {
  const Index threads = RoundUp(CeilDiv(cols, cols_each), kWarp);
  return {dim3(rows), static_cast<int>(std::min<Index>(threads, kMostThreads))};
}

__device__ Activations BlockRow(const Activations& x) { return x.From(blockIdx.x * x.row_stride); }

__device__ Activations FloatRow(const float* x, Index row, Index cols) {
  return {const_cast<float*>(x) + row * cols};
}

__device__ float4 AddBias(float4 v, const Matrix& bias, int col) {
  return bias.empty() ? v : AddScaled(v, 1, LoadFloats(bias.data, bias.encoding, col));
}

// Of the block's patch.
struct Place {
  __device__ Place(const GridShape& grid, const RowRange& patches) {
    const unsigned patch = patches.first + blockIdx.x;
    const unsigned line = patch / static_cast<unsigned>(grid.cols);
    frame = line / static_cast<unsigned>(grid.rows);
    row = line - frame * grid.rows;
    col = patch - line * grid.cols;
  }

  int frame;
  int row;
  int col;
};

__global__ void __launch_bounds__(kMostThreads)
    CutPatchesKernel(const __grid_constant__ CutPatches params) {
  const Place place(params.grid, params.patches);
  const int side = static_cast<int>(params.spec.patch_size);
  const Index pitch = params.grid.cols * side * 3;
  const std::uint8_t* corner =
      params.pixels + ((place.frame * params.grid.rows + place.row) * pitch + place.col * 3) * side;
  WaitForPrevious();
  for (int i = threadIdx.x; i < side * side; i += blockDim.x) {
    const std::uint8_t* pixel = corner + i / side * pitch + i % side * 3;
#pragma unroll
    for (int colour = 0; colour < 3; ++colour) {
      const float centred = fmaf(pixel[colour], 1.0F / 255, -params.spec.mean[colour]);
      Store(BlockRow(params.out), colour * side * side + i,
            __fdividef(centred, params.spec.deviation[colour]));
    }
  }
}

// The four entries of an axis of the table that make entry `i` of `to`.
class Taps {
 public:
  __device__ Taps(Interpolation interpolation, int i, int from, int to)
      : cubic_(interpolation == Interpolation::kBicubic), last_(from - 1) {
    // One more than the place that is sampled, in whole numbers, so that nothing is rounded yet.
    // Before the first entry, linear taps both clamp to it.
    const Index steps = Index{2 * i + 1} * from + to;
    first_ = static_cast<int>(steps / (2 * to)) - 2;
    fraction_ = __fdividef(static_cast<float>(steps % (2 * to)), static_cast<float>(2 * to));
  }

  __device__ int Entry(int tap) const { return min(max(first_ + tap, 0), last_); }

  __device__ float Weight(int tap) const {
    constexpr float kA = -0.75F;
    const float x = fabsf(fraction_ + static_cast<float>(1 - tap));
    if (!cubic_) return fmaxf(1 - x, 0);
    return x < 1 ? ((kA + 2) * x - (kA + 3)) * x * x + 1 : kA * (x - 1) * (x - 2) * (x - 2);
  }

 private:
  bool cubic_;
  int last_;
  int first_;
  float fraction_;
};

__global__ void __launch_bounds__(kMostThreads)
    EmbedPlacesKernel(const __grid_constant__ EmbedPlaces params) {
  const VisionSpec& spec = params.spec;
  const Place place(params.grid, params.patches);
  const Taps down(spec.interpolation, place.row, spec.table_rows, params.grid.rows);
  const Taps across(spec.interpolation, place.col, spec.table_cols, params.grid.cols);
  const int cols = static_cast<int>(spec.width);
  const auto time = [&](int col) {
    if (params.grid.frames == 1 || col >= cols) return 0.0F;
    const Turns turns = params.times + Index{place.frame} * (cols / 2);
    return col < cols / 2 ? turns[col].y : turns[col - cols / 2].x;
  };
  WaitForPrevious();
  for (int col = 4 * threadIdx.x; col < cols; col += 4 * blockDim.x) {
    float4 sum =
        AddBias({time(col), time(col + 1), time(col + 2), time(col + 3)}, params.bias, col);
#pragma unroll 1
    for (int i = 0; i < 4; ++i) {
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const std::uint8_t* entry =
            params.table.Row(down.Entry(i) * spec.table_cols + across.Entry(j));
        sum = AddScaled(sum, down.Weight(i) * across.Weight(j),
                        LoadFloats(entry, params.table.encoding, col));
      }
    }
    StoreQuad(FloatRow(params.out, blockIdx.x, cols), col, cols, sum);
  }
}

// The row is read up to three times, but from memory only once.
__global__ void __launch_bounds__(kMostThreads)
    NormalizeRowsKernel(const __grid_constant__ NormalizeRows params) {
  const Normalizer& norm = params.norm;
  const int cols = params.cols;
  const Activations x = FloatRow(params.x, blockIdx.x, cols);
  const auto average = [&](float share) {
    return __fdividef(BlockSum(share), static_cast<float>(cols));
  };
  float mean = 0;
  const auto centred = [&](int col, float4 v) {
    const auto one = [&](int i, float value) { return col + i < cols ? value - mean : 0; };
    return float4{one(0, v.x), one(1, v.y), one(2, v.z), one(3, v.w)};
  };
  WaitForPrevious();
  float scale = 1;
  if (!norm.gain.empty()) {
    if (norm.centres) {
      float sum = 0;
      ForEachQuad<kBatch>(x, cols, cols,
                          [&](int /*col*/, float4 v) { sum += (v.x + v.y) + (v.z + v.w); });
      mean = average(sum);
    }
    float squares = 0;
    ForEachQuad<kBatch>(x, cols, cols, [&](int col, float4 v) {
      squares = AddDot(squares, centred(col, v), centred(col, v));
    });
    scale = rsqrtf(average(squares) + norm.epsilon);
  }
  ForEachQuad<kBatch>(x, cols, cols, [&](int col, float4 v) {
    if (!norm.gain.empty()) {
      const float4 gain = LoadFloats(norm.gain.data, norm.gain.encoding, col);
      v = AddBias(centred(col, v) * scale * gain, norm.bias, col);
    }
    StoreQuad(BlockRow(params.out), col, cols, v);
  });
}

__device__ float Activate(Gelu gelu, float x) {
  constexpr float kRootOfHalf = 0.70710678F;
  constexpr float kSlope = 1.59576912F;  // 2 sqrt(2 / pi), as (1 + tanh(u)) / 2 = sigmoid(2u).
  if (gelu == Gelu::kErf) return x / 2 * (1 + erff(x * kRootOfHalf));
  return Gated(x, x * fmaf(x * x, 0.044715F * kSlope, kSlope));
}

__global__ void __launch_bounds__(kMostThreads)
    FinishRowsKernel(const __grid_constant__ FinishRows params) {
  const Activations x = BlockRow(params.x);
  WaitForPrevious();
  ForEachQuad<kBatch>(x, params.cols, params.cols, [&](int col, float4 v) {
    v = AddBias(v, params.bias, col);
    if (params.gelu.has_value()) {
      const Gelu gelu = *params.gelu;
      v = {Activate(gelu, v.x), Activate(gelu, v.y), Activate(gelu, v.z), Activate(gelu, v.w)};
    }
    StoreQuad(x, col, params.cols, v);
  });
}

// Here a thread takes the same quad of a query, a key and a value.
__global__ void __launch_bounds__(kMostThreads)
    ScatterHeadsKernel(const __grid_constant__ ScatterHeads params) {
  const PatchHeads& out = params.out;
  const Place place(params.grid, params.patches);
  const int quads = out.head_dim / 4;
  const int width = out.heads * out.head_dim;
  const auto turn = [&](int pair) {
    const bool by_row = params.axes_alternate ? pair % 2 != 0 : pair >= quads;
    const int i = params.axes_alternate ? pair / 2 : by_row ? pair - quads : pair;
    return params.turns[Index{by_row ? place.row : place.col} * quads + i];
  };
  WaitForPrevious();
  for (int col = 4 * threadIdx.x; col < width; col += 4 * blockDim.x) {
    const int head = col / out.head_dim;
    const int within = col - head * out.head_dim;
    float4 parts[3];
#pragma unroll
    for (int part = 0; part < 3; ++part) {
      parts[part] = LoadQuad(BlockRow(params.qkv), part * width + col, 3 * width);
    }
    const float2 a = turn(within / 2);
    const float2 b = turn(within / 2 + 1);
#pragma unroll
    for (int part = 0; part < 3; ++part) {
      float4 v = AddBias(parts[part], params.bias, part * width + col);
      if (part != PatchHeads::kValues) {
        v = {v.x * a.x - v.y * a.y, v.x * a.y + v.y * a.x, v.z * b.x - v.w * b.y,
             v.z * b.y + v.w * b.x};
      }
      StoreQuad(out.Row(part, head, params.patches.first + blockIdx.x), within, out.head_dim, v);
    }
  }
}

// Here a row is one patch of a token.
__global__ void __launch_bounds__(kMostThreads)
    MergeSquaresKernel(const __grid_constant__ MergeSquares params) {
  constexpr unsigned kSide = kMergeSide;
  const GridShape& grid = params.grid;
  const int cols = params.width;
  const unsigned token = params.args.tokens.first + blockIdx.x / (kSide * kSide);
  const unsigned across = static_cast<unsigned>(grid.cols) / kSide;
  const Index patch = (token / across * kSide + blockIdx.x / kSide % kSide) * grid.cols +
                      token % across * kSide + blockIdx.x % kSide;
  const float share = __fdividef(1, static_cast<float>(grid.frames));
  WaitForPrevious();
  for (int col = 4 * threadIdx.x; col < cols; col += 4 * blockDim.x) {
    float4 mean{};
#pragma unroll 1
    for (Index at = patch; at < grid.patches(); at += grid.rows * grid.cols) {
      mean = AddScaled(mean, share, LoadQuad(FloatRow(params.args.x, at, cols), col, cols));
    }
    StoreQuad(FloatRow(params.args.out, blockIdx.x, cols), col, cols, mean);
  }
}

}  // namespace

void Launch(Stream& stream, const CutPatches& params) {
  stream.Launch(CutPatchesKernel, RowShape(params.patches.count, params.spec.patch_values()),
                params);
}

void Launch(Stream& stream, const EmbedPlaces& params) {
  stream.Launch(EmbedPlacesKernel, RowShape(params.patches.count, params.spec.width), params);
}

void Launch(Stream& stream, const NormalizeRows& params) {
  stream.Launch(NormalizeRowsKernel, RowShape(params.rows, params.cols), params);
}

void Launch(Stream& stream, const FinishRows& params) {
  stream.Launch(FinishRowsKernel, RowShape(params.rows, params.cols), params);
}

void Launch(Stream& stream, const ScatterHeads& params) {
  const Index width = Index{params.out.heads} * params.out.head_dim;
  stream.Launch(ScatterHeadsKernel, RowShape(params.patches.count, width, 4), params);
}

void Launch(Stream& stream, const MergeSquares& params) {
  stream.Launch(MergeSquaresKernel,
                RowShape(params.args.tokens.count * kMergedPatches, params.width, 4), params);
}

}  // namespace kimi::cuda
