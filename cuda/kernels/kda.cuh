// What KDA's kernels share: who takes which sequence, and all that surrounds the recurrence.
#pragma once

#include <numbers>

#include "backend/cuda_thresholds.h"
#include "cuda/kernels/kda.h"
#include "cuda/kernels/quads.cuh"

namespace kimi::cuda {

// The chunks of one sequence.
struct ChunkSpan {
  int sequence = 0;
  int first = 0;
  int count = 0;  // 0 if it goes token by token.
};

// Asks about spans in order, and returns the first that is `wanted`, or else one with no chunks.
template <typename Wanted>
__device__ inline ChunkSpan FindSpan(const KdaWork& work, const Wanted& wanted) {
  for (int i = 0, used = 0; i < work.args.sequence_count && used < work.most_chunks; ++i) {
    const int rows = work.args.sequences[i].rows;
    const int count = (rows + kKdaChunkRows - 1) / kKdaChunkRows;
    const bool chunked = rows >= kChunkedKdaRows && used + count <= work.most_chunks;
    const ChunkSpan span{i, used, chunked ? count : 0};
    if (wanted(span)) return span;
    used += span.count;
  }
  return {};
}

__device__ inline ChunkSpan SpanOfSequence(const KdaWork& work, int sequence) {
  return FindSpan(work, [=](const ChunkSpan& span) { return span.sequence == sequence; });
}

__device__ inline ChunkSpan SpanOfChunk(const KdaWork& work, int chunk) {
  return FindSpan(work, [=](const ChunkSpan& span) { return chunk < span.first + span.count; });
}

// Returns a pair rounded to bf16, and leaves in it what that misses. With two such terms an
// operand, three tensor-core products are nearly as good as one in float32.
__device__ inline std::uint32_t TakeBf16(float& low, float& high) {
  const std::uint32_t rounded = PackBf16(low, high);
  low -= LowBf16(rounded);
  high -= HighBf16(rounded);
  return rounded;
}

// Gated() in five instructions. Its error grows with -gate, as the result vanishes.
__device__ inline float QuickGated(float x, float gate) {
  float power, share;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(-std::numbers::log2e_v<float> * gate));
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(share) : "f"(1 + power));
  return x * share;
}

// One head of one sequence, whose tokens count from its first row in the batch.
class KdaHead {
 public:
  __device__ KdaHead(const KdaArgs& args, int sequence, int head, bool kimi_sizes = true)
      : args_(args),
        sequence_(args.sequences[sequence]),
        head_(head),
        size_(kimi_sizes ? kKdaSize : static_cast<int>(args.spec.head_dim)),
        past_((kimi_sizes ? kKdaTaps : static_cast<int>(args.spec.taps)) - 1),
        state_at_(args.state_offset + head * KdaHeadState(args.spec)) {}

  __device__ int rows() const { return sequence_.rows; }
  __device__ int size() const { return size_; }

  // Where the token's channels begin in an array of activations.
  __device__ Index Offset(int token) const {
    return ((sequence_.first_row + token) * args_.spec.heads + head_) * size_;
  }

  __device__ const float* StateBefore() const {
    return sequence_.state_before != nullptr ? sequence_.state_before + state_at_ : nullptr;
  }
  __device__ float* StateAfter() const { return sequence_.state_after + state_at_; }

  // What the convolution of queries, keys or values reads, or null for zeros. Tokens below 0 are in
  // the state.
  __device__ const float* Inputs(int part, int token) const {
    if (token >= 0) return args_.inputs[part] + Offset(token);
    const float* state = StateBefore();
    return state != nullptr ? state + HistoryAt(part, past_ + token) : nullptr;
  }

  __device__ float Input(int part, int token, int channel) const {
    if (token >= 0) return Inputs(part, token)[channel];
    return StateBefore() != nullptr ? Inputs(part, token)[channel] : 0;
  }

  // Starts copying four channels of those, at Kimi's sizes. Tokens past the end are zeros.
  __device__ void FetchInputs(int part, int token, int channel, float* to) const {
    const float* inputs = token < rows() ? Inputs(part, token) : nullptr;
    CopyAsync<16>(SharedAddress(to), (inputs != nullptr ? inputs : args_.decays) + channel,
                  inputs != nullptr ? 16 : 0);
  }

  __device__ const Matrix& Convolution(int part) const { return args_.vectors.convolutions[part]; }

  // Of neighbouring channels, at Kimi's sizes.
  template <int kCount>
  __device__ void LoadTaps(int part, int channel, float4 (&taps)[kCount]) const {
    const Matrix& weights = Convolution(part);
    uint4 stored[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      stored[i] = LoadStored(weights.Row(head_), weights.encoding, kKdaTaps * (channel + i));
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) taps[i] = Widen(stored[i], weights.encoding);
  }

  __device__ static float Convolve(float4 taps, float4 inputs) {
    const float sum = AddDot(0, taps, inputs);
    return QuickGated(sum, sum);
  }

  __device__ float Convolve(int part, int token, int channel) const {
    const Matrix& weights = Convolution(part);
    float sum = 0;
#pragma unroll kKdaTaps
    for (int tap = 0; tap <= past_; ++tap) {
      sum = fmaf(LoadFloat(weights.Row(head_), weights.encoding, channel * (past_ + 1) + tap),
                 Input(part, token - past_ + tap, channel), sum);
    }
    return Gated(sum, sum);
  }

  // By a whole block: starts bringing nearer what the convolutions will need.
  __device__ void Prefetch() const {
    const unsigned at = 128 * (threadIdx.x % (2 * kWarp));
    if (const unsigned part = threadIdx.x / (2 * kWarp); part < 3) {
      if (at < Convolution(part).row_bytes) PrefetchToL2(Convolution(part).Row(head_) + at);
    } else if (StateBefore() != nullptr && at < BytesOf<float>(3 * past_ * size_)) {
      PrefetchToL2(StateBefore() + HistoryAt(0, 0) + at / sizeof(float));
    }
  }

  // By a whole block.
  __device__ void SaveHistory() const {
    for (int channel = threadIdx.x % kKdaSize; channel < size_; channel += kKdaSize) {
      for (int part = threadIdx.x / kKdaSize; part < 3; part += blockDim.x / kKdaSize) {
        for (int i = 0; i < past_; ++i) {
          StateAfter()[HistoryAt(part, i) + channel] = Input(part, rows() - past_ + i, channel);
        }
      }
    }
  }

  __device__ float Rate() const {
    const KdaVectors& vectors = args_.vectors;
    const float stored = LoadFloat(vectors.rates.data, vectors.rates.encoding, head_);
    return vectors.rates_are_logs ? expf(stored) : -stored;
  }

  __device__ float Bias(int channel) const {
    const Matrix& bias = args_.vectors.decay_bias;
    return LoadFloat(bias.Row(head_), bias.encoding, channel);
  }

  // Of four channels, at Kimi's sizes.
  __device__ float4 Biases(int channel) const {
    const Matrix& bias = args_.vectors.decay_bias;
    return LoadFloats(bias.Row(head_), bias.encoding, channel);
  }

  // Turns projections, with their bias, into factors.
  template <int kCount>
  __device__ void ToDecays(float (&z)[kCount], float rate) const {
    if (args_.spec.bounded()) {
#pragma unroll
      for (float& x : z) x = expf(Gated(args_.spec.least_log_decay, rate * x));
    } else {
#pragma unroll
      for (float& x : z) x = expf(-rate * (fmaxf(x, 0) + log1pf(expf(-fabsf(x)))));
    }
  }

  __device__ float Strength(int token) const {
    return Gated(1, args_.strengths[(sequence_.first_row + token) * args_.spec.heads + head_]);
  }

  // What brings a key, or a query, to its length.
  __device__ static float KeyScale(float squares) { return rsqrtf(squares + kKdaLengthEpsilon); }
  __device__ float QueryScale(float squares) const {
    return rsqrtf((squares + kKdaLengthEpsilon) * static_cast<float>(size_));
  }

  // What the output's norm multiplies by.
  __device__ float OutputScale(float squares) const {
    return rsqrtf(__fdividef(squares, static_cast<float>(size_)) + args_.epsilon);
  }

 private:
  __device__ int HistoryAt(int part, int i) const { return (size_ + part * past_ + i) * size_; }

  const KdaArgs& args_;
  SequenceRows sequence_;
  int head_;
  int size_;
  int past_;
  Index state_at_;
};

}  // namespace kimi::cuda
