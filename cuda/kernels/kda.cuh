// What KDA's kernels share: who takes which sequence, and all that surrounds the recurrence.
#pragma once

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

// The first span that is `wanted`, or else one with no chunks.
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

// A float as two bf16, for three tensor-core products to be nearly as good as one in float32.
// Returns the pair rounded, and then the pair of what that leaves.
__device__ inline uint2 SplitBf16(float low, float high) {
  const std::uint32_t rounded = PackBf16(low, high);
  return {rounded, PackBf16(low - LowBf16(rounded), high - HighBf16(rounded))};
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

  // What the convolution of queries, keys or values reads. Tokens below 0 are in the state.
  __device__ float Input(int part, int token, int channel) const {
    if (token >= 0) return args_.inputs[part][Offset(token) + channel];
    const float* state = StateBefore();
    return state != nullptr ? state[HistoryAt(part, past_ + token) + channel] : 0;
  }

  __device__ const Matrix& Convolution(int part) const { return args_.vectors.convolutions[part]; }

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

  // As a factor.
  __device__ float Decay(int token, int channel, float rate, float bias) const {
    const float z = args_.decays[Offset(token) + channel] + bias;
    if (args_.spec.bounded()) return expf(Gated(args_.spec.least_log_decay, rate * z));
    return expf(-rate * (fmaxf(z, 0) + log1pf(expf(-fabsf(z)))));
  }

  __device__ float Strength(int token) const {
    return Gated(1, args_.strengths[(sequence_.first_row + token) * args_.spec.heads + head_]);
  }

  // What brings a key, or a query, to its length.
  __device__ static float KeyScale(float squares) { return rsqrtf(squares + kKdaLengthEpsilon); }
  __device__ float QueryScale(float squares) const {
    return rsqrtf((squares + kKdaLengthEpsilon) * static_cast<float>(size_));
  }

  // By one warp: writes the gated norm of recalled(channel), which a lane asks for twice.
  template <typename Recalled>
  __device__ void WriteOutput(int token, const Recalled& recalled) const {
    const Matrix& norm = args_.vectors.norm;
    const Index at = Offset(token);
    float squares = 0;
#pragma unroll 4
    for (int i = threadIdx.x % kWarp; i < size_; i += kWarp) squares += recalled(i) * recalled(i);
    const float scale =
        rsqrtf(__fdividef(WarpSum(squares), static_cast<float>(size_)) + args_.epsilon);
#pragma unroll 4
    for (int i = threadIdx.x % kWarp; i < size_; i += kWarp) {
      const float normed = recalled(i) * scale * LoadFloat(norm.data, norm.encoding, i);
      args_.out[at + i] = Gated(normed, args_.gates[at + i]);
    }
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
