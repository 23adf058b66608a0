// The product of float weights with one row: out = W * x, or silu(W * x) . (up * x).
// Layout:   a tile is 4 rows of weights by 1 KB, or if gated, 2 rows of each matrix. A lane holds 8
//           pieces of it, of 16 bytes. x is in shared memory.
// Work:     blocks share the rows evenly, so that even a small matrix keeps the whole GPU busy.
//           Warps take tiles straight to registers, the first before the previous kernel ends. A
//           block needs half of a multiprocessor, so that the next kernel can do the same.
//           Of a router's blocks, the last to finish a row also chooses its experts.
// Numerics: float32 sums in a fixed order: within a tile, then over a row's tiles.
// Limits:   see SuitsGemv(). Reference: the plain product.
#include <algorithm>

#include "cuda/kernels/norm.cuh"
#include "cuda/kernels/product.h"
#include "cuda/kernels/routing.cuh"

namespace kimi::cuda {
namespace {

constexpr int kThreads = 512;
constexpr int kWarps = kThreads / kWarp;
constexpr int kBandRows = 4;  // A band is a row of tiles.
constexpr int kPieces = 2;    // Of a lane, in one row of a tile.
constexpr int kBatch = 4;     // The quads of x that a thread loads at once.
constexpr int kMaxSums = 4096;
constexpr int kMaxCols = 20480;
constexpr int kInverseBits = 20;
static_assert(BytesOf<float>(kMaxCols + kMaxSums) + 1024 <= kMaxSharedBytes);

constexpr int PieceQuads(Encoding encoding) { return encoding == Encoding::kF32 ? 1 : 2; }
constexpr int TileCols(Encoding encoding) { return kPieces * kWarp * 4 * PieceQuads(encoding); }

struct Params {
  Product product;
  Norm norm;
  unsigned* arrivals;
  bool round;
  SelectExperts select;  // With no logits, unless this is a router.
  int band_tiles;
  int inverse_band_tiles;  // For dividing by that.
  int block_bands;         // The first `fuller_blocks` have one more.
  int fuller_blocks;

  constexpr int sums_pitch() const { return band_tiles | 1; }
};

// One thread's part in a block's work.
template <Encoding kOf>
class GemvBlock {
 public:
  __device__ GemvBlock(const Params& params, float4* shared)
      : params_(params), product_(params.product), shared_(shared) {}

  __device__ __forceinline__ void Run() {
    Fetch(threadIdx.x / kWarp);
    StageNorm();
    WaitForPrevious();
    StageX();
    __syncthreads();
#pragma unroll 1
    for (int tile = threadIdx.x / kWarp; tile < Bands() * params_.band_tiles; tile += kWarps) {
      Multiply(tile);
      Fetch(tile + kWarps);
    }
    Finish();
  }

 private:
  struct Place {
    int band;
    int in_band;
  };

  __device__ static int Lane() { return threadIdx.x % kWarp; }
  __device__ int PaddedCols() const { return params_.band_tiles * TileCols(kOf); }
  __device__ int BandOutputs() const { return product_.gated ? kBandRows / 2 : kBandRows; }
  __device__ int Bands() const {
    return params_.block_bands + (blockIdx.x < params_.fuller_blocks);
  }
  __device__ int FirstOutput() const {
    return (blockIdx.x * params_.block_bands + min(blockIdx.x, params_.fuller_blocks)) *
           BandOutputs();
  }

  __device__ Place PlaceOf(unsigned tile) const {
    const int band = tile * params_.inverse_band_tiles >> kInverseBits;
    return {band, static_cast<int>(tile) - band * params_.band_tiles};
  }

  // Neighbouring lanes write neighbouring quads, but may read every other one.
  __device__ float4& X(unsigned quad) const {
    return shared_[PieceQuads(kOf) == 1 ? quad : quad ^ (quad >> 3 & 1)];
  }

  // The sums of the tiles of one of the block's rows.
  __device__ float* Sums(int row) const {
    return reinterpret_cast<float*>(shared_) + PaddedCols() + row * params_.sums_pitch();
  }

  __device__ __forceinline__ void Fetch(int tile) {
    const auto [band, in_band] = PlaceOf(tile);
    const int row_bytes = static_cast<int>(product_.weights.row_bytes);
    const int at = 16 * (in_band * kPieces * kWarp + Lane());
    const int left = band < Bands() ? row_bytes - at : 0;
#pragma unroll
    for (int i = 0; i < kBandRows; ++i) {
      const int output = FirstOutput() + band * BandOutputs() + (product_.gated ? i / 2 : i);
      const std::uint8_t* data =
          product_.gated && i % 2 != 0 ? product_.up.data : product_.weights.data;
      const std::uint8_t* from = data + Index{min(output, product_.outputs - 1)} * row_bytes + at;
#pragma unroll
      for (int j = 0; j < kPieces; ++j) {
        weights_[i][j] = LoadOnce(from + 16 * kWarp * j, 16 * kWarp * j < left);
      }
    }
  }

  // Each thread keeps to its own quads of shared memory, here and in StageX().
  __device__ void StageNorm() const {
    const Norm& norm = params_.norm;
    if (!norm.present()) return;
#pragma unroll 1
    for (int first = 4 * threadIdx.x; first < PaddedCols(); first += kBatch * 4 * kThreads) {
      uint4 quads[kBatch] = {};
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int col = first + i * 4 * kThreads;
        if (col < product_.cols()) quads[i] = LoadStored(norm.weight, norm.encoding, col);
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int col = first + i * 4 * kThreads;
        if (col < PaddedCols()) X(col / 4) = Widen(quads[i], norm.encoding);
      }
    }
  }

  __device__ void StageX() const {
    const Norm& norm = params_.norm;
    const int cols = product_.cols();
    const Activations x = product_.x.From(blockIdx.y * product_.x.row_stride);
    const auto rounded = [&](float4 v) { return params_.round ? RoundToBf16(v) : v; };
    float squares = 0;
    ForEachQuad<kBatch>(x, cols, PaddedCols(), [&](int col, float4 v) {
      squares = AddDot(squares, v, v);
      X(col / 4) = norm.present() ? X(col / 4) * v : rounded(v);
    });
    if (!norm.present()) return;

    const float inverse_rms = InverseRms(norm, squares, cols);
    // A norm in place may be written only when every block has read its input.
    const bool writes = norm.out == product_.x.data
                            ? IsLastToArrive(params_.arrivals + blockIdx.y, gridDim.x)
                            : blockIdx.x == gridDim.x - 1;
    for (int col = 4 * threadIdx.x; col < PaddedCols(); col += 4 * kThreads) {
      const float4 v = X(col / 4) * inverse_rms;
      if (writes) StoreQuad({norm.out + Index{blockIdx.y} * cols}, col, cols, v);
      X(col / 4) = rounded(v);
    }
  }

  __device__ __forceinline__ void Multiply(int tile) const {
    const auto [band, in_band] = PlaceOf(tile);
    float sums[kBandRows] = {};
#pragma unroll
    for (int quad = 0; quad < PieceQuads(kOf); ++quad) {
      const float4* x = &X(Lane() * PieceQuads(kOf) + quad) + in_band * (TileCols(kOf) / 4);
#pragma unroll
      for (int j = 0; j < kPieces; ++j) {
#pragma unroll
        for (int i = 0; i < kBandRows; ++i) {
          const uint4 bits = weights_[i][j];
          sums[i] = AddDot(sums[i], Widen(quad == 0 ? bits : uint4{bits.z, bits.w}, kOf),
                           x[j * kWarp * PieceQuads(kOf)]);
        }
      }
    }
    constexpr int kRowLanes = kWarp / kBandRows;
    const float sum = WarpSum<kRowLanes>(SumAcrossGroups(sums));
    if (Lane() % kRowLanes == 0) Sums(band * kBandRows + Lane() / kRowLanes)[in_band] = sum;
  }

  // A thread adds up the tiles of one row.
  __device__ void Finish() const {
    const int row = threadIdx.x;
    const int output = FirstOutput() + (product_.gated ? row / 2 : row);
    const bool exists = row < Bands() * kBandRows && output < product_.outputs;
    const Activations out = product_.out.From(blockIdx.y * product_.out.row_stride);
    const float before = exists && product_.accumulate ? static_cast<float*>(out.data)[output] : 0;
    __syncthreads();
    float sum = 0;
#pragma unroll 4
    for (int i = 0; exists && i < params_.band_tiles; ++i) sum += Sums(row)[i];
    if (product_.gated)
      sum = Activate(product_.activation, sum, __shfl_down_sync(kAllLanes, sum, 1));
    if (exists && !(product_.gated && row % 2 != 0)) Store(out, output, before + sum);
  }

  const Params& params_;
  const Product& product_;
  float4* shared_;
  uint4 weights_[kBandRows][kPieces];
};

// The grid is [shares of the outputs, rows of x].
template <Encoding kOf>
__global__ void __launch_bounds__(kThreads, 2) Gemv(const __grid_constant__ Params params) {
  extern __shared__ float4 gemv_memory[];
  const bool routes = params.select.logits != nullptr;
  if (routes && blockIdx.x == 0) PrefetchBias(params.select.args);
  GemvBlock<kOf>(params, gemv_memory).Run();
  if (routes && IsLastToArrive(params.arrivals + gridDim.y + blockIdx.y, gridDim.x)) {
    SelectRow(params.select, blockIdx.y, reinterpret_cast<float*>(gemv_memory));
  }
}

// Completes `params`.
void Launch(Stream& stream, Params params) {
  const Product& product = params.product;
  const Encoding encoding = product.weights.encoding;
  const int band_tiles = static_cast<int>(CeilDiv(product.cols(), TileCols(encoding)));
  const int bands = static_cast<int>(CeilDiv(product.outputs, kBandRows / (product.gated ? 2 : 1)));
  params.band_tiles = band_tiles;
  params.inverse_band_tiles = static_cast<int>(CeilDiv(1 << kInverseBits, band_tiles));

  // Two blocks on a multiprocessor start sooner than a block's second band would.
  const int most_bands = std::min(kMaxSums / params.sums_pitch(), kThreads) / kBandRows;
  const Index at_once = CeilDiv(stream.gpu().multiprocessors, product.rows);
  const int blocks =
      bands <= 2 * at_once ? bands : static_cast<int>(RoundUp(CeilDiv(bands, most_bands), at_once));
  params.block_bands = bands / blocks;
  params.fuller_blocks = bands % blocks;
  const Index floats = std::max(
      band_tiles * TileCols(encoding) + CeilDiv(bands, blocks) * kBandRows * params.sums_pitch(),
      SelectFloats(params.select.args.spec));
  stream.Launch(encoding == Encoding::kF32   ? Gemv<Encoding::kF32>
                : encoding == Encoding::kF16 ? Gemv<Encoding::kF16>
                                             : Gemv<Encoding::kBf16>,
                {dim3(blocks, product.rows), kThreads, static_cast<int>(BytesOf<float>(floats))},
                params);
}

}  // namespace

bool SuitsGemv(const Matrix& weights) {
  return IsFloat(weights.encoding) && weights.cols <= kMaxCols;
}

void LaunchGemv(Stream& stream, const Product& product, const Norm& norm, unsigned* arrivals) {
  Launch(stream, Params{product, norm, arrivals, /*round=*/true});
}

void LaunchRouter(Stream& stream, const Product& logits, const Norm& norm,
                  const SelectExperts& select, unsigned* arrivals) {
  Launch(stream, Params{logits, norm, arrivals, /*round=*/false, select});
}

}  // namespace kimi::cuda
