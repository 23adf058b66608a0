// The parts of chunked KDA (kda.h) that need no state: preparing a chunk, and finishing its output.
// Maths:    with D(j, i) the product of the decays of tokens j + 1 to i, D(i) that of all up to i,
//           A_ij = k_i . D(j, i) k_j and B_ij = q_i . D(j, i) k_j:
//             W_i  = -D(i) k_i
//             Q_i  = D(i) q_i
//             K_j  = beta_j (D(j, last) k_j - sum_{i > j} A_ij K_i)
//             M_tj = beta_j (B_tj - sum_{i > j} A_ij M_ti), where B_tj = 0 for j > t
// Work:     a block takes one chunk of one head. A warp reads four tokens, and then ages four keys
//           through the chunk, for A and B; then a thread substitutes up one column of K.
// Numerics: float32. Decays are only ever multiplied together, never divided by, so none is too
//           strong; and nothing is inverted, so keys may be parallel.
// Limits:   heads of 128 and four taps. Reference: the scalar Kda.
#include "cuda/kernels/kda.cuh"

namespace kimi::cuda {
namespace {

constexpr int kRows = kKdaChunkRows;
constexpr int kThreads = kKdaSize;
constexpr int kWarps = kThreads / kWarp;
constexpr int kWarpRows = kRows / kWarps;
static_assert(kKdaSize == 4 * kWarp && kWarpRows == kWarps);

constexpr int kPast = kKdaTaps - 1;

using Column = float[kRows];

struct __align__(16) Shared {
  float inputs[2][kPast + kRows]
              [kKdaSize];  // Convolving leaves queries and keys in the first rows.
  float decays[kRows][kKdaSize];
  float overlaps[kRows][2][kRows];  // For each j, B and A by i.
  float strengths[kRows];
};

// A lane's four channels of a token.
__device__ float4& QuadOf(float* row) {
  return reinterpret_cast<float4*>(row)[threadIdx.x % kWarp];
}
__device__ float4 QuadOf(const float* row) {
  return reinterpret_cast<const float4*>(row)[threadIdx.x % kWarp];
}

// The block's place. The grid is [chunks x heads], from the end: L2 then still has the last of what
// the kernel before wrote, and keeps the first of what the scan will read.
struct Place {
  __device__ explicit Place(const KdaWork& work)
      : index(gridDim.x - 1 - blockIdx.x),
        heads(work.args.spec.heads),
        span(SpanOfChunk(work, index / heads)),
        head(work.args, span.sequence, index % heads),
        first((index / heads - span.first) * kRows),
        count(min(head.rows() - first, kRows)) {}

  unsigned index;
  unsigned heads;
  ChunkSpan span;
  KdaHead head;
  int first;  // Token.
  int count;
};

// Starts copying the projections. A thread copies the decays that it will itself convert.
__device__ void FetchTokens(const KdaArgs& args, const Place& place, Shared& shared) {
  const int warp = threadIdx.x / kWarp;
  const int channel = threadIdx.x % kWarp * 4;
#pragma unroll
  for (int first = 0; first < kPast + kRows; first += kWarps) {
    const int row = first + warp;
    if (row >= kPast + kRows) break;
#pragma unroll
    for (int part = 0; part < 2; ++part) {
      place.head.FetchInputs(part, place.first + row - kPast, channel,
                             &shared.inputs[part][row][channel]);
    }
  }
#pragma unroll
  for (int first = 0; first < kRows; first += kWarps) {
    const int i = first + warp;
    if (i >= place.count) break;
    CopyAsync<16>(SharedAddress(&shared.decays[i][channel]),
                  args.decays + place.head.Offset(place.first + i) + channel);
  }
  CommitCopies();
}

// Tokens past the end get no strength and no decay, and so change nothing.
__device__ void MakeGates(const Place& place, Shared& shared) {
  const KdaHead& head = place.head;
  const float4 bias = head.Biases(threadIdx.x % kWarp * 4);
  const float rate = head.Rate();
  if (const int i = threadIdx.x; i < kRows) {
    shared.strengths[i] = i < place.count ? head.Strength(place.first + i) : 0;
  }
  WaitForCopies<0>();
#pragma unroll 1
  for (int i = threadIdx.x / kWarp; i < kRows; i += kWarps) {
    float decays[] = {1, 1, 1, 1};
    if (i < place.count) {
      const float4 z = AddScaled(QuadOf(shared.decays[i]), 1, bias);
      decays[0] = z.x, decays[1] = z.y, decays[2] = z.z, decays[3] = z.w;
      head.ToDecays(decays, rate);
    }
    QuadOf(shared.decays[i]) = {decays[0], decays[1], decays[2], decays[3]};
  }
}

// Makes the queries or the keys, in place. A warp takes four tokens.
__device__ void Convolve(const KdaHead& head, int part, Shared& shared) {
  const int begin = threadIdx.x / kWarp * kWarpRows;
  float4 taps[4];
  head.LoadTaps(part, threadIdx.x % kWarp * 4, taps);
  float4 x[kPast + kWarpRows];
#pragma unroll
  for (int i = 0; i < kPast + kWarpRows; ++i) x[i] = QuadOf(shared.inputs[part][begin + i]);
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kWarpRows; ++i) {
    const float4* in = &x[i];
    const float4 y = {KdaHead::Convolve(taps[0], {in[0].x, in[1].x, in[2].x, in[3].x}),
                      KdaHead::Convolve(taps[1], {in[0].y, in[1].y, in[2].y, in[3].y}),
                      KdaHead::Convolve(taps[2], {in[0].z, in[1].z, in[2].z, in[3].z}),
                      KdaHead::Convolve(taps[3], {in[0].w, in[1].w, in[2].w, in[3].w})};
    const float squares = WarpSum(AddDot(0, y, y));
    QuadOf(shared.inputs[part][begin + i]) =
        y * (part == 0 ? head.QueryScale(squares) : KdaHead::KeyScale(squares));
  }
}

// A warp takes one key j of every four, and the tokens i four at a time. Entries for i < j are
// never used.
__device__ void RelateTokens(Shared& shared) {
  const int warp = threadIdx.x / kWarp;
  const int group = threadIdx.x % kWarp / 4;
  float4 aged[kWarpRows];
#pragma unroll
  for (int now = 0; now < kWarpRows; ++now) {
    aged[now] = QuadOf(shared.inputs[1][kWarps * now + warp]);
    float sums[kWarpRows][2 * kWarps];
#pragma unroll
    for (int step = 0; step < kWarps; ++step) {
      const int i = kWarps * now + step;
      const float4 query = QuadOf(shared.inputs[0][i]);
      const float4 key = QuadOf(shared.inputs[1][i]);
      const float4 decay = QuadOf(shared.decays[i]);
#pragma unroll
      for (int then = 0; then <= now; ++then) {
        if (then < now || step > warp) aged[then] = aged[then] * decay;
        sums[then][step] = AddDot(0, aged[then], query);
        sums[then][kWarps + step] = AddDot(0, aged[then], key);
      }
    }
#pragma unroll
    for (int then = 0; then <= now; ++then) {
      const float sum = WarpSum<4>(SumAcrossGroups(sums[then]));
      if (threadIdx.x % 4 == 0) {
        shared.overlaps[kWarps * then + warp][group / kWarps][kWarps * now + group % kWarps] = sum;
      }
    }
  }
}

// x_j = beta_j (x_j - sum_{i > j} A_ij x_i), from the last token back.
__device__ __forceinline__ void Substitute(const Shared& shared, Column& x) {
#pragma unroll
  for (int j = kRows - 1; j >= 0; --j) {
#pragma unroll
    for (int i = kRows - 1; i > j; --i) x[j] = fmaf(-shared.overlaps[j][1][i], x[i], x[j]);
    x[j] *= shared.strengths[j];
  }
}

// Uses up `x`.
template <int kCols, int kTerms>
__device__ __forceinline__ void StoreColumn(Column& x, KdaOperand<kCols, kTerms>& operand) {
#pragma unroll
  for (int piece = 0; piece < 2 * kTerms; ++piece) {
    float* eight = x + piece % 2 * 8;
    operand.pieces[piece][threadIdx.x] = {
        TakeBf16(eight[0], eight[1]), TakeBf16(eight[2], eight[3]), TakeBf16(eight[4], eight[5]),
        TakeBf16(eight[6], eight[7])};
  }
}

// A thread takes a column of each operand.
__device__ void WriteOperands(const Shared& shared, KdaChunk& chunk) {
  const int col = threadIdx.x;
  Column probes, queries, keys, decays;
  float decay = 1;
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    keys[i] = shared.inputs[1][i][col];
    decays[i] = shared.decays[i][col];
    decay *= decays[i];
    probes[i] = -decay * keys[i];
    queries[i] = decay * shared.inputs[0][i][col];
  }
  chunk.decay[col] = decay;
  StoreColumn(probes, chunk.probes);
  StoreColumn(queries, chunk.queries);

  decay = 1;
#pragma unroll
  for (int j = kRows - 1; j >= 0; --j) {
    keys[j] *= decay;
    decay *= decays[j];
  }
  Substitute(shared, keys);
  StoreColumn(keys, chunk.keys);

  __syncwarp();  // Or the compiler keeps all of A in registers for the second use.
  if (col >= kRows) return;
  Column mixture;
#pragma unroll
  for (int j = 0; j < kRows; ++j) mixture[j] = j <= col ? shared.overlaps[j][0][col] : 0;
  Substitute(shared, mixture);
  StoreColumn(mixture, chunk.mixture);
}

__global__ void __launch_bounds__(kThreads, 5)
    KdaPrepareKernel(const __grid_constant__ KdaWork work) {
  __shared__ Shared shared;
  const Place place(work);
  WaitForPrevious();
  if (place.span.count == 0) return;
  FetchTokens(work.args, place, shared);
  if (place.first + place.count == place.head.rows()) place.head.SaveHistory();
  MakeGates(place, shared);
  __syncthreads();
#pragma unroll
  for (int part = 0; part < 2; ++part) Convolve(place.head, part, shared);
  __syncthreads();
  RelateTokens(shared);
  __syncthreads();
  WriteOperands(shared, work.chunks[place.index]);
}

// The gated norm, in place. A warp takes four tokens.
__global__ void __launch_bounds__(kThreads) KdaFinishKernel(const __grid_constant__ KdaWork work) {
  const KdaArgs& args = work.args;
  const Place place(work);
  const Matrix& norm = args.vectors.norm;
  const float4 weights = LoadFloats(norm.data, norm.encoding, threadIdx.x % kWarp * 4);
  WaitForPrevious();
  if (place.span.count == 0) return;
  const int begin = threadIdx.x / kWarp * kWarpRows;
  const auto at = [&](int i) { return place.head.Offset(place.first + begin + i); };
  float4 recalled[kWarpRows] = {};
  float4 gates[kWarpRows] = {};
#pragma unroll
  for (int i = 0; i < kWarpRows; ++i) {
    if (begin + i >= place.count) continue;
    recalled[i] = QuadOf(args.out + at(i));
    gates[i] = QuadOf(args.gates + at(i));
  }
#pragma unroll
  for (int i = 0; i < kWarpRows; ++i) {
    const float squares = WarpSum(AddDot(0, recalled[i], recalled[i]));
    const float4 y = recalled[i] * place.head.OutputScale(squares) * weights;
    if (begin + i >= place.count) continue;
    QuadOf(args.out + at(i)) = {QuickGated(y.x, gates[i].x), QuickGated(y.y, gates[i].y),
                                QuickGated(y.z, gates[i].z), QuickGated(y.w, gates[i].w)};
  }
}

LaunchShape ShapeOf(const KdaWork& work) {
  return {dim3(work.most_chunks * work.args.spec.heads), kThreads};
}

}  // namespace

void LaunchKdaPrepare(Stream& stream, const KdaWork& work) {
  stream.Launch(KdaPrepareKernel, ShapeOf(work), work);
}

void LaunchKdaFinish(Stream& stream, const KdaWork& work) {
  stream.Launch(KdaFinishKernel, ShapeOf(work), work);
}

}  // namespace kimi::cuda
