// Carries KDA's state through a sequence's prepared chunks (kda.h), on tensor cores.
// Work:     columns of values are independent, so a block takes 16, 32 or 64 of one head: the
//           fewest that give it an SM to itself. Four warps hold the state (kda_carrier.cuh), two
//           convolve the values, and two copy chunks in and write outputs. All meet once a chunk.
//           The state is read once and written once.
// Numerics: the state and all sums are float32. Each operand is split into two bf16 and takes three
//           products, which is good to about 1e-5; those of M R into three, for six products.
// Limits:   heads of 128 and four taps. Reference: the scalar Kda.
#include <algorithm>

#include "cuda/kernels/kda_carrier.cuh"
#include "cuda/tuning.h"

namespace kimi::cuda {
namespace {

constexpr int kThreads = 2 * kKdaCarriers * kWarp;
constexpr int kMostSlices = kKdaCarriers;
constexpr int kMostStages = 5;

// Only the GPU knows how many sequences take chunks. A launch does nothing unless that is from
// `least` to `most`.
struct ScanWork {
  KdaWork work;
  int least;
  int most;
  int stages;
};

// What the convolution reads for eight tokens. Padded, so that a warp meets no bank twice.
template <int kSlices>
using Window = float[8 + kKdaTaps - 1][16 * kSlices + 4];

// Shared memory has the tiles, the exchange if there is one, the chunks, and two windows for each.
template <int kSlices>
constexpr int kFixedBytes = sizeof(KdaTiles<kSlices>) +
                            (kSlices < kMostSlices ? sizeof(KdaExchange) : 0);
template <int kSlices>
constexpr int kStageBytes = sizeof(KdaChunk) + 2 * sizeof(Window<kSlices>);

// The two warps of a role take one tile of each slice. A lane has tokens 2c and 2c + 1 of those,
// and values 2g and 2g + 1.
__device__ int OwnTile() { return threadIdx.x / kWarp % 2; }
__device__ int OwnToken() { return threadIdx.x % 4 * 2; }
__device__ int OwnValue(int slice) { return 16 * slice + threadIdx.x % kWarp / 4 * 2; }

// Calls copy(token, col, to) for a lane's pieces of the warp's window on a chunk.
template <int kSlices, typename Copy>
__device__ void ForPieces(int chunk, Window<kSlices>& window, const Copy& copy) {
  constexpr int kRowPieces = 4 * kSlices;
  constexpr int kWindowRows = std::extent_v<Window<kSlices>>;
  const int col = threadIdx.x % kRowPieces * 4;
#pragma unroll
  for (int first = 0; first < kWindowRows; first += kWarp / kRowPieces) {
    const int row = first + threadIdx.x % kWarp / kRowPieces;
    if (row >= kWindowRows) break;
    copy(chunk * kKdaChunkRows + 8 * OwnTile() + row - (kKdaTaps - 1), col, &window[row][col]);
  }
}

template <int kSlices>
__device__ void ConvolveValues(const KdaArgs& args, const KdaHead& head, int first_value,
                               const KdaTurns& turns, KdaTiles<kSlices>& tiles) {
  auto* windows = reinterpret_cast<Window<kSlices>*>(turns.stages + turns.stage_count) +
                  OwnTile() * turns.stage_count;
  const float* inputs = args.inputs[2] + head.Offset(0) + first_value;
  const auto pitch = static_cast<unsigned>(args.spec.width());
  // Tokens past the end have no strength, so any values will do.
  const auto fetch = [&](int chunk, int stage) {
    if (chunk < turns.chunk_count) {
      ForPieces<kSlices>(chunk, windows[stage], [&](int token, int col, float* to) {
        const unsigned row = min(token, head.rows() - 1);
        CopyAsync<16>(SharedAddress(to), inputs + col + std::uint64_t{row} * pitch);
      });
    }
    CommitCopies();
  };
  float4 taps[kSlices][2];
#pragma unroll
  for (int i = 0; i < kSlices; ++i) head.LoadTaps(2, first_value + OwnValue(i), taps[i]);
  WaitForPrevious();

  // Only the first chunk reaches back into the state.
  ForPieces<kSlices>(0, windows[0], [&](int token, int col, float* to) {
    head.FetchInputs(2, token, first_value + col, to);
  });
  CommitCopies();
#pragma unroll 1
  for (int i = 1; i < turns.stage_count; ++i) fetch(i, i);
#pragma unroll 1
  for (int i = 0, stage = 0; i < turns.chunk_count; ++i, stage = turns.After(stage)) {
    WaitForAllBut<kMostStages - 1, 1>(turns.stage_count - 1);
    __syncwarp();
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      float2 x[kKdaTaps + 1];
#pragma unroll
      for (int j = 0; j <= kKdaTaps; ++j) {
        x[j] = *reinterpret_cast<float2*>(&windows[stage][OwnToken() + j][OwnValue(slice)]);
      }
      tiles.values[i & 1][slice][OwnTile()][threadIdx.x % kWarp] = {
          KdaHead::Convolve(taps[slice][0], {x[0].x, x[1].x, x[2].x, x[3].x}),
          KdaHead::Convolve(taps[slice][0], {x[1].x, x[2].x, x[3].x, x[4].x}),
          KdaHead::Convolve(taps[slice][1], {x[0].y, x[1].y, x[2].y, x[3].y}),
          KdaHead::Convolve(taps[slice][1], {x[1].y, x[2].y, x[3].y, x[4].y})};
    }
    KdaTurns::Meet();
    fetch(i + turns.stage_count, stage);
  }
  KdaTurns::Meet();
  KdaTurns::Meet();
}

// By two warps.
__device__ void FetchChunk(const KdaChunk& chunk, KdaChunk& stage) {
  constexpr int kPieces = sizeof(KdaChunk) / sizeof(uint4);
  static_assert(kPieces % (2 * kWarp) == 0);
  const int own = threadIdx.x % (2 * kWarp);
  const std::uint32_t to = SharedAddress(&stage) + 16 * own;
  const uint4* from = reinterpret_cast<const uint4*>(&chunk) + own;
#pragma unroll
  for (int first = 0; first < kPieces; first += 2 * kWarp) {
    CopyAsync<16>(to + 16 * first, from + first);
  }
}

// Copies chunks in, from the head's first, and leaves O in `out` for the finish. The parts' shares
// of it are asked for before a chunk's copies and added after them, which hides their latency.
template <int kSlices>
__device__ void MoveChunks(const KdaArgs& args, const KdaHead& head, int first_value,
                           const KdaChunk* chunks, const KdaTurns& turns,
                           const KdaTiles<kSlices>& tiles) {
  constexpr int kParts = KdaTiles<kSlices>::kParts;
  int fetched = 0;
  int stage = 0;
  const auto fetch_next = [&] {
    if (fetched++ < turns.chunk_count) FetchChunk(*chunks, turns.stages[stage]);
    CommitCopies();
    chunks += args.spec.heads;
    stage = turns.After(stage);
  };
  const auto meet = [&] {
    WaitForAllBut<kMostStages - 2>(turns.stage_count - 2);
    KdaTurns::Meet();
  };
  WaitForPrevious();
#pragma unroll 1
  for (int i = 1 - turns.stage_count; i < 2; ++i) {
    if (i >= 0) meet();
    fetch_next();
  }

  const Index pitch = args.spec.width();
  int token = 8 * OwnTile() + OwnToken();
  float* out = args.out + head.Offset(token) + first_value + OwnValue(0);
#pragma unroll 1
  for (int i = 0; i < turns.chunk_count; ++i) {
    meet();
    float4 shares[kSlices][kParts];
#pragma unroll
    for (int j = 0; j < kKdaCarriers; ++j) {
      shares[j / kParts][j % kParts] =
          tiles.outputs[i & 1][j / kParts][j % kParts][OwnTile()][threadIdx.x % kWarp];
    }
    fetch_next();
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      const float4 sums = SumOfShares(shares[slice]);
      const auto pair = [&](Index at) { return reinterpret_cast<float2*>(out + at + 16 * slice); };
      if (token < head.rows()) *pair(0) = make_float2(sums.x, sums.z);
      if (token + 1 < head.rows()) *pair(pitch) = make_float2(sums.y, sums.w);
    }
    token += kKdaChunkRows;
    out += kKdaChunkRows * pitch;
  }
}

// The grid is [sequences that take chunks x heads x blocks of values].
template <int kSlices>
__global__ void __launch_bounds__(kThreads, kSlices == kMostSlices ? 2 : 1)
    KdaScanKernel(const __grid_constant__ ScanWork scan) {
  extern __shared__ __align__(128) std::uint8_t scan_memory[];
  constexpr int kSplits = kKdaSize / (16 * kSlices);
  const KdaArgs& args = scan.work.args;
  const auto heads = static_cast<unsigned>(args.spec.heads);
  const int own = blockIdx.x / kSplits / heads;
  ChunkSpan span;
  int chunked = 0;
  FindSpan(scan.work, [&](const ChunkSpan& other) {
    if (other.count > 0 && chunked++ == own) span = other;
    return chunked > scan.most;
  });
  if (span.count == 0 || chunked < scan.least || chunked > scan.most) return WaitForPrevious();

  const int head_index = blockIdx.x / kSplits % heads;
  const int first_value = blockIdx.x % kSplits * 16 * kSlices;
  const KdaHead head(args, span.sequence, head_index);
  auto& tiles = *reinterpret_cast<KdaTiles<kSlices>*>(scan_memory);
  const KdaTurns turns{reinterpret_cast<KdaChunk*>(scan_memory + kFixedBytes<kSlices>), scan.stages,
                       span.count};
  const int warp = threadIdx.x / kWarp;
  if (warp < kKdaCarriers) {
    KdaCarrier<kSlices> carrier(head, first_value);
    WaitForPrevious();
    if constexpr (kSlices == kMostSlices) {
      carrier.RunAlone(turns, tiles);
    } else {
      carrier.RunTogether(turns, tiles, *reinterpret_cast<KdaExchange*>(&tiles + 1));
    }
    carrier.Save(head);
  } else if (warp < kKdaCarriers + 2) {
    ConvolveValues(args, head, first_value, turns, tiles);
  } else {
    MoveChunks(args, head, first_value,
               scan.work.chunks + span.first * args.spec.heads + head_index, turns, tiles);
  }
}

// Covers the counts of sequences from `least` to `most`: those that suit kSlices, then the rest.
template <int kSlices>
void LaunchFrom(Stream& stream, const KdaWork& work, Index least, Index most) {
  static_assert(kFixedBytes<kSlices> + 2 * kStageBytes<kSlices> <= kMaxSharedBytes);
  const KdaTuning& tuning = stream.tuning().kda;
  const Index blocks_each = work.args.spec.heads * kKdaSize / (16 * kSlices);
  const Index with_own_sms = stream.gpu().multiprocessors / blocks_each;
  Index last = most;
  if (kSlices < kMostSlices) {
    last = 16 * kSlices < tuning.scan_values ? 0 : std::min(most, with_own_sms);
  }

  if (least <= last) {
    // On Hopper five stages take over half of an SM, so that early blocks cannot crowd onto one.
    const int room = stream.tier() == Tier::kPortable ? kMaxSharedBytes
                     : last <= with_own_sms           ? kHopperSharedBytes
                                                      : kHopperSharedBytes / 2 - 1024;
    const int fitting = (room - kFixedBytes<kSlices>) / kStageBytes<kSlices>;
    const int stages = std::clamp(tuning.scan_stages, 2, std::min(fitting, kMostStages));
    stream.Launch(
        KdaScanKernel<kSlices>,
        {dim3(last * blocks_each), kThreads, kFixedBytes<kSlices> + stages * kStageBytes<kSlices>,
         stream.gpu().is_hopper() ? kHopperSharedBytes : kMaxSharedBytes},
        ScanWork{work, static_cast<int>(least), static_cast<int>(last), stages});
  }
  if constexpr (kSlices < kMostSlices) {
    LaunchFrom<2 * kSlices>(stream, work, std::max(least, last + 1), most);
  }
}

}  // namespace

void LaunchKdaScan(Stream& stream, const KdaWork& work) {
  // Every other sequence has at least one row.
  const KdaArgs& args = work.args;
  const Index most = (args.rows - args.sequence_count) / (kChunkedKdaRows - 1);
  LaunchFrom<1>(stream, work, 1, std::min(most, args.sequence_count));
}

}  // namespace kimi::cuda
