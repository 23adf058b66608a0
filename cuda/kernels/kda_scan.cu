// Carries KDA's state through a sequence's prepared chunks (kda.h), on tensor cores.
// Layout:   a warp holds 16 values of all keys, transposed, as sums of Mma(). Those are also the
//           layout of its left operand, so neither the state nor U ever leaves the registers.
// Work:     columns of values are independent, so warps share nothing but the chunks' operands,
//           which are copied two chunks ahead. The state is read once and written once.
// Numerics: the state and all sums are float32. Each operand is split into two bf16 and takes three
//           products, which is good to about 1e-5.
// Limits:   heads of 128. Reference: the scalar Kda.
#include "cuda/kernels/kda.cuh"

namespace kimi::cuda {
namespace {

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarp;
constexpr int kBlockValues = 16 * kWarps;
constexpr int kStages = 3;
constexpr int kKeyTiles = kKdaSize / 8;

struct Stage {
  KdaChunk::Operands operands;
  float values[kKdaChunkRows][kBlockValues + 4];  // Padded, so that a warp meets no bank twice.
};
static_assert(kStages * sizeof(Stage) <= kMaxSharedBytes);

// Two tiles of sums side by side, as a left operand.
struct SplitOperand {
  __device__ __forceinline__ SplitOperand(const float (&front)[4], const float (&back)[4]) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float* pair = (i < 2 ? front : back) + i % 2 * 2;
      const uint2 bits = SplitBf16(pair[0], pair[1]);
      rounded[i] = bits.x;
      rest[i] = bits.y;
    }
  }

  __device__ __forceinline__ void AddProduct(float (&sums)[4], uint4 right) const {
    Mma(sums, rest, right.x, right.y);
    Mma(sums, rounded, right.z, right.w);
    Mma(sums, rounded, right.x, right.y);
  }

  std::uint32_t rounded[4];
  std::uint32_t rest[4];
};

// Where sum i of a tile lies: its value within the block's, and its key or token.
__device__ int ValueOf(int i) {
  return threadIdx.x / kWarp * 16 + threadIdx.x % kWarp / 4 + i / 2 * 8;
}
__device__ int ColumnOf(int tile, int i) { return 8 * tile + threadIdx.x % 4 * 2 + i % 2; }

__device__ int FirstValue() { return blockIdx.z * kBlockValues; }

__device__ void Fetch(const KdaChunk& chunk, Stage& stage) {
  constexpr int kPieces = sizeof(KdaChunk::Operands) / sizeof(uint4);
  constexpr int kRowPieces = kBlockValues / 4;
#pragma unroll
  for (int first = 0; first < kPieces; first += kThreads) {
    const int i = first + threadIdx.x;
    if (i >= kPieces) break;
    CopyAsync<16>(SharedAddress(&stage.operands) + 16 * i,
                  reinterpret_cast<const uint4*>(&chunk.operands) + i);
  }
#pragma unroll
  for (int first = 0; first < kKdaChunkRows; first += kThreads / kRowPieces) {
    const int token = first + threadIdx.x / kRowPieces;
    const int col = threadIdx.x % kRowPieces * 4;
    CopyAsync<16>(SharedAddress(&stage.values[token][col]),
                  &chunk.values[token][FirstValue() + col]);
  }
}

__device__ __forceinline__ void Advance(const Stage& stage, float (&state)[kKeyTiles][4],
                                        KdaChunk& chunk) {
  const int lane = threadIdx.x % kWarp;
  float sums[4][4] = {};  // Two tiles of U, and two of Q S.
#pragma unroll
  for (int i = 0; i < 8; ++i)
    sums[i / 4][i % 4] = stage.values[ColumnOf(i / 4, i % 4)][ValueOf(i % 4)];
#pragma unroll
  for (int step = 0; step < kKeyTiles / 2; ++step) {
    const SplitOperand left(state[2 * step], state[2 * step + 1]);
#pragma unroll
    for (int tile = 0; tile < 4; ++tile) {
      left.AddProduct(sums[tile], stage.operands.probes[step][tile][lane]);
    }
  }

  const SplitOperand updates(sums[0], sums[1]);
#pragma unroll
  for (int tile = 0; tile < kKeyTiles; ++tile) {
    // Tensor cores truncate their sums, so the state is not added to there.
    float added[4] = {};
    updates.AddProduct(added, stage.operands.keys[tile][lane]);
    const auto decay = *reinterpret_cast<const float2*>(&stage.operands.decay[ColumnOf(tile, 0)]);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      state[tile][i] = fmaf(state[tile][i], i % 2 == 0 ? decay.x : decay.y, added[i]);
    }
  }
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    chunk.values[ColumnOf(i / 4, i % 4)][FirstValue() + ValueOf(i % 4)] = sums[2 + i / 4][i % 4];
  }
}

// The grid is [sequences, heads, blocks of values].
__global__ void __launch_bounds__(kThreads) KdaScanKernel(const __grid_constant__ KdaWork work) {
  extern __shared__ __align__(16) std::uint8_t scan_memory[];
  auto* stages = reinterpret_cast<Stage*>(scan_memory);
  const ChunkSpan span = SpanOfSequence(work, blockIdx.x);
  if (span.count == 0) return WaitForPrevious();
  const KdaHead head(work.args, blockIdx.x, blockIdx.y);
  const auto chunk = [&](int i) -> KdaChunk& {
    return work.chunks[Index{span.first + i} * gridDim.y + blockIdx.y];
  };
  const auto fetch = [&](int i) {
    if (i < span.count) Fetch(chunk(i), stages[i % kStages]);
    CommitCopies();
  };
  const auto state_at = [](int i) {
    return ColumnOf(i / 4, i % 4) * kKdaSize + FirstValue() + ValueOf(i % 4);
  };

  float state[kKeyTiles][4] = {};
  if (const float* before = head.StateBefore(); before != nullptr) {
#pragma unroll
    for (int i = 0; i < 4 * kKeyTiles; ++i) state[i / 4][i % 4] = __ldcg(before + state_at(i));
  }
  WaitForPrevious();
#pragma unroll 1
  for (int i = 0; i < kStages - 1; ++i) fetch(i);
#pragma unroll 1
  for (int i = 0; i < span.count; ++i) {
    WaitForCopies<kStages - 2>();
    __syncthreads();
    fetch(i + kStages - 1);
    Advance(stages[i % kStages], state, chunk(i));
  }
  float* after = head.StateAfter();
#pragma unroll
  for (int i = 0; i < 4 * kKeyTiles; ++i) after[state_at(i)] = state[i / 4][i % 4];
}

}  // namespace

void LaunchKdaScan(Stream& stream, const KdaWork& work) {
  const KdaArgs& args = work.args;
  stream.Launch(KdaScanKernel,
                {dim3(args.sequence_count, args.spec.heads, kKdaSize / kBlockValues), kThreads,
                 kStages * sizeof(Stage)},
                work);
}

}  // namespace kimi::cuda
