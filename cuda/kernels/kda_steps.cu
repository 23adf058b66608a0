// Kimi Delta Attention token by token, from its projections to its gated output, in one kernel.
// Maths:    with a the decay, u = beta (v - S^T (a k)) and o = S^T (a q) + (q . k) u, so that one
//           pass over the old state gives both. Then S = diag(a) S + k u^T.
// Work:     a block takes one head of one sequence. At Kimi's sizes the state is read once, while
//           the previous kernel still runs, stays in registers, and is written once: a warp holds
//           16 keys, and a lane four values of each. At other sizes it stays in memory.
// Numerics: float32, with sums in a fixed order.
// Limits:   any sizes. Reference: the scalar Kda.
#include <type_traits>

#include "cuda/kernels/kda.cuh"

namespace kimi::cuda {
namespace {

constexpr int kWarps = 8;
constexpr int kThreads = kWarps * kWarp;

// One token, in shared memory. Queries and keys are not yet scaled.
struct Token {
  static constexpr int kVectors = 5;

  __device__ Token(float* memory, int size)
      : query(memory),
        key(query + size),
        value(key + size),
        decay(value + size),
        recalled(decay + size) {}

  // By each warp, once the vectors are there.
  __device__ void Measure(const KdaHead& head) {
    float3 sums{};
#pragma unroll 4
    for (int i = threadIdx.x % kWarp; i < head.size(); i += kWarp) {
      sums = {fmaf(query[i], query[i], sums.x), fmaf(key[i], key[i], sums.y),
              fmaf(query[i], key[i], sums.z)};
    }
    query_scale = head.QueryScale(WarpSum(sums.x));
    key_scale = KdaHead::KeyScale(WarpSum(sums.y));
    overlap = WarpSum(sums.z);
  }

  // u, times the key's scale, from a value and what the unscaled key recalls.
  __device__ float Update(float v, float by_key) const {
    return strength * (v - by_key * key_scale) * key_scale;
  }
  __device__ float Output(float by_query, float update) const {
    return fmaf(overlap, update, by_query) * query_scale;
  }

  float* query;
  float* key;
  float* value;
  float* decay;
  float* recalled;
  float strength;
  float query_scale;
  float key_scale;
  float overlap;
};

class StateInRegisters {
 public:
  __device__ explicit StateInRegisters(const KdaHead& head) {
    const auto* before = reinterpret_cast<const float4*>(head.StateBefore());
#pragma unroll
    for (int i = 0; i < kKeys; ++i)
      rows_[i] = before != nullptr ? __ldcg(before + At(i)) : float4{};
  }

  __device__ __forceinline__ void Advance(const KdaHead& /*head*/, const Token& token) {
    __shared__ float4 parts[2][kWarps][kWarp];
    const int lane = threadIdx.x % kWarp;
    const int warp = threadIdx.x / kWarp;
    float4 by_key{};
    float4 by_query{};
#pragma unroll
    for (int i = 0; i < kKeys; ++i) {
      rows_[i] = rows_[i] * token.decay[warp * kKeys + i];
      by_key = AddScaled(by_key, token.key[warp * kKeys + i], rows_[i]);
      by_query = AddScaled(by_query, token.query[warp * kKeys + i], rows_[i]);
    }
    parts[0][warp][lane] = by_key;
    parts[1][warp][lane] = by_query;
    __syncthreads();

    const auto total = [&](int which) {
      float4 sum{};
#pragma unroll
      for (int other = 0; other < kWarps; ++other)
        sum = AddScaled(sum, 1, parts[which][other][lane]);
      return sum;
    };
    const float4 v = reinterpret_cast<const float4*>(token.value)[lane];
    const float4 known = total(0);
    const float4 u = {token.Update(v.x, known.x), token.Update(v.y, known.y),
                      token.Update(v.z, known.z), token.Update(v.w, known.w)};
#pragma unroll
    for (int i = 0; i < kKeys; ++i) rows_[i] = AddScaled(rows_[i], token.key[warp * kKeys + i], u);
    if (warp != 0) return;
    const float4 o = total(1);
    reinterpret_cast<float4*>(token.recalled)[lane] = {
        token.Output(o.x, u.x), token.Output(o.y, u.y), token.Output(o.z, u.z),
        token.Output(o.w, u.w)};
  }

  __device__ __forceinline__ void Save(const KdaHead& head) const {
#pragma unroll
    for (int i = 0; i < kKeys; ++i) reinterpret_cast<float4*>(head.StateAfter())[At(i)] = rows_[i];
  }

 private:
  static constexpr int kKeys = kKdaSize / kWarps;
  static_assert(kKdaSize == 4 * kWarp);

  __device__ static int At(int i) {
    return (threadIdx.x / kWarp * kKeys + i) * kWarp + threadIdx.x % kWarp;
  }

  float4 rows_[kKeys];
};

// A thread takes a column of values.
class StateInMemory {
 public:
  __device__ explicit StateInMemory(const KdaHead& head) : state_(head.StateBefore()) {}

  __device__ void Advance(const KdaHead& head, const Token& token) {
    const int size = head.size();
    float* after = head.StateAfter();
    for (int col = threadIdx.x; col < size; col += kThreads) {
      const auto decayed = [&](int i) {
        return state_ != nullptr ? state_[i * size + col] * token.decay[i] : 0;
      };
      float by_key = 0;
      float by_query = 0;
      for (int i = 0; i < size; ++i) {
        by_key = fmaf(token.key[i], decayed(i), by_key);
        by_query = fmaf(token.query[i], decayed(i), by_query);
      }
      const float u = token.Update(token.value[col], by_key);
      for (int i = 0; i < size; ++i) after[i * size + col] = fmaf(token.key[i], u, decayed(i));
      token.recalled[col] = token.Output(by_query, u);
    }
    state_ = after;
  }

  __device__ void Save(const KdaHead& /*head*/) const {}

 private:
  const float* state_;
};

// By one warp: the gated norm.
__device__ void WriteOutput(const KdaArgs& args, const KdaHead& head, int token,
                            const float* recalled) {
  const Matrix& norm = args.vectors.norm;
  const Index at = head.Offset(token);
  float squares = 0;
#pragma unroll 4
  for (int i = threadIdx.x % kWarp; i < head.size(); i += kWarp) {
    squares += recalled[i] * recalled[i];
  }
  const float scale = head.OutputScale(WarpSum(squares));
#pragma unroll 4
  for (int i = threadIdx.x % kWarp; i < head.size(); i += kWarp) {
    const float normed = recalled[i] * scale * LoadFloat(norm.data, norm.encoding, i);
    args.out[at + i] = Gated(normed, args.gates[at + i]);
  }
}

// The grid is [heads x sequences].
template <typename State>
__global__ void __launch_bounds__(kThreads, 2)
    KdaStepsKernel(const __grid_constant__ KdaWork work) {
  extern __shared__ __align__(16) float token_memory[];
  const auto heads = static_cast<unsigned>(work.args.spec.heads);
  const int sequence = blockIdx.x / heads;
  if (SpanOfSequence(work, sequence).count > 0) return WaitForPrevious();
  const KdaHead head(work.args, sequence, blockIdx.x % heads,
                     std::is_same_v<State, StateInRegisters>);
  head.Prefetch();
  const float rate = head.Rate();
  State state(head);
  Token token(token_memory, head.size());
  WaitForPrevious();

#pragma unroll 1
  for (int t = 0; t < head.rows(); ++t) {
    token.strength = head.Strength(t);
    for (int channel = threadIdx.x % kKdaSize; channel < head.size(); channel += kKdaSize) {
      if (threadIdx.x < kKdaSize) {
        token.query[channel] = head.Convolve(0, t, channel);
        token.key[channel] = head.Convolve(1, t, channel);
      } else {
        token.value[channel] = head.Convolve(2, t, channel);
        float decay[] = {work.args.decays[head.Offset(t) + channel] + head.Bias(channel)};
        head.ToDecays(decay, rate);
        token.decay[channel] = decay[0];
      }
    }
    __syncthreads();
    token.Measure(head);
    state.Advance(head, token);
    if (t + 1 == head.rows()) state.Save(head);
    __syncthreads();
    if (threadIdx.x < kWarp) WriteOutput(work.args, head, t, token.recalled);
  }
  head.SaveHistory();
}

}  // namespace

void LaunchKdaSteps(Stream& stream, const KdaWork& work) {
  static_assert(kThreads == 2 * kKdaSize);
  const KdaSpec& spec = work.args.spec;
  stream.Launch(
      HasKimiSizes(spec) ? KdaStepsKernel<StateInRegisters> : KdaStepsKernel<StateInMemory>,
      {dim3(spec.heads * work.args.sequence_count), kThreads,
       static_cast<int>(BytesOf<float>(Token::kVectors * spec.head_dim))},
      work);
}

}  // namespace kimi::cuda
