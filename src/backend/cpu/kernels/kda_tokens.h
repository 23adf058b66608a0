// What surrounds the recurrence of one KDA head: convolutions, unit lengths and decays before it,
// and the gated norm after.
#pragma once

#include "backend/cpu/kernels/arena.h"
#include "backend/cpu/kernels/entry_points.h"
#include "backend/cpu/kernels/prefetch.h"

namespace kimi::cpu::KIMI_ISA {

// Keys have unit length, so a factor this small changes no result. Left in, it would lead to
// subnormal products, which are slow.
KIMI_INLINE Floats WithoutTiny(Floats x) { return Abs(x) < 0x1p-40F ? Floats{} : x; }

// A chunk of one sequence's tokens. Rows are padded to whole units, with zeros in queries, keys and
// values.
class KdaTokens {
 public:
  KdaTokens(const KdaArgs& args, const SequenceRows& sequence, Index head, Arena& arena)
      : args_(args),
        head_(head),
        size_(args.spec.head_dim),
        cols_(RoundUp(size_, kUnitCols)),
        stride_(cols_ + 16),
        past_(args.spec.taps - 1),
        end_row_(sequence.first_row + Index{sequence.rows}),
        taps_(arena.Take(3 * args.spec.taps * stride_)),
        windows_(arena.Take(3 * (past_ + kKdaChunk) * stride_)),
        bias_(arena.Take(stride_)),
        norm_(arena.Take(stride_)),
        rows_(arena.Take(5 * kKdaChunk * stride_)) {
    if (size_ < cols_) std::memset(taps_, 0, BytesOf<float>(Gates(kKdaChunk) - taps_));
    Arena temporary = arena;
    DecodeWeights(temporary.Take(size_ * args.spec.taps));
  }

  Index cols() const { return cols_; }
  Index stride() const { return stride_; }

  float* Query(Index token) const { return Row(0, token); }
  float* Key(Index token) const { return Row(1, token); }
  float* Value(Index token) const { return Row(2, token); }
  float* Decay(Index token) const { return Row(3, token); }  // As a factor.
  float Strength(Index token) const { return strengths_[token]; }

  // The convolutions' part of the state. Null stands for zeros.
  void LoadHistory(const float* history) const {
    for (Index i = 0; i < 3 * past_; ++i) {
      float* row = Window(i / past_, i % past_);
      if (history == nullptr) {
        std::memset(row, 0, BytesOf<float>(size_));
      } else {
        Copy(history + i * size_, row);
      }
    }
  }

  void SaveHistory(float* history) const {
    for (Index i = 0; i < 3 * past_; ++i) Copy(Window(i / past_, i % past_), history + i * size_);
  }

  // Makes the batch's next `count` rows, from `first_row`, the chunk.
  void Read(Index first_row, Index count) {
    for (Index token = 0; token < count; ++token) {
      const Index row = first_row + token;
      for (Index part = 0; part < 3; ++part) {
        Fetch(args_.inputs[part], row, Window(part, past_ + token));
        Convolve(part, token);
      }
      Fetch(args_.decays, row, Decay(token));
      MakeDecays(Decay(token));
      Fetch(args_.gates, row, Gates(token));
      MakeGates(Gates(token));
      strengths_[token] = Sigmoid(Splat(args_.strengths[row * args_.spec.heads + head_]))[0];
    }
    for (Index part = 0; part < 3; ++part) {
      std::memmove(Window(part, 0), Window(part, count), BytesOf<float>(past_ * stride_));
    }
  }

  // Writes the chunk's rows of the output, from what their queries recalled, which is in place of
  // their values.
  void Write(Index first_row, Index count) const {
    const Index cols = cols_;
    for (Index token = 0; token < count; ++token) {
      float* values = Value(token);
      const float* gates = Gates(token);
      const float scale = InverseRms(values, size_, args_.epsilon);
      for (Index col = 0; col < cols; col += kLanes) {
        Store(values + col, Load<Floats>(values + col) * scale * Load<Floats>(gates + col));
      }
      RequestAfter(args_.out, first_row + token);
      Copy(values, args_.out + Offset(first_row + token));
    }
  }

 private:
  Index Offset(Index row) const { return (row * args_.spec.heads + head_) * size_; }
  float* Row(Index kind, Index token) const { return rows_ + (kind * kKdaChunk + token) * stride_; }
  float* Tap(Index part, Index tap) const { return taps_ + (part * (past_ + 1) + tap) * stride_; }
  float* Window(Index part, Index i) const {
    return windows_ + (part * (past_ + kKdaChunk) + i) * stride_;
  }
  float* Gates(Index token) const { return Row(4, token); }  // Times the norm's weights.

  void Copy(const float* from, float* to) const {
    const Index size = size_;
    Index col = 0;
    for (; col + kPanelCols <= size; col += kPanelCols) {
      Unroll<2>([&](auto v) KIMI_INLINE_LAMBDA {
        Store(to + col + v * kLanes, Load<Floats>(from + col + v * kLanes));
      });
    }
    if (col < size) std::memcpy(to + col, from + col, BytesOf<float>(size - col));
  }

  void DecodeWeights(float* buffer) {
    const KdaVectors& vectors = args_.vectors;
    const Index taps = past_ + 1;
    for (Index part = 0; part < 3; ++part) {
      DecodeFloats(vectors.convolutions[part], head_, 0, size_ * taps, buffer);
      for (Index tap = 0; tap < taps; ++tap) {
        float* row = Tap(part, tap);
        for (Index col = 0; col < size_; ++col) row[col] = buffer[col * taps + tap];
      }
    }
    DecodeFloats(vectors.norm, 0, 0, size_, norm_);
    DecodeFloats(vectors.decay_bias, head_, 0, size_, bias_);
    Decode(vectors.rates, 0, head_, {buffer, buffer + 1});
    rate_ = vectors.rates_are_logs ? __builtin_expf(*buffer) : -*buffer;
  }

  // A head's rows are far apart, so the processor does not foresee them. They also fall into few
  // cache sets, so if many were asked for at once they would push each other out.
  KIMI_INLINE void RequestAfter(const float* array, Index row) const {
    constexpr Index kRowsAhead = 2;
    if (row + kRowsAhead >= end_row_) return;
    const Index start = AddressOf(array + Offset(row + kRowsAhead));
    for (Index at = 0; at < BytesOf<float>(size_); at += 64)
      Prefetch<64, Cache::kSecondLevel>(start + at);
  }

  void Fetch(const float* array, Index row, float* to) const {
    Copy(array + Offset(row), to);
    RequestAfter(array, row);
  }

  void Convolve(Index part, Index token) const {
    float* out = Row(part, token);
    const float* taps = Tap(part, 0);
    const float* window = Window(part, token);
    const Index cols = cols_;
    const Index stride = stride_;
    const Index end = (past_ + 1) * stride;
    for (Index col = 0; col < cols; col += kUnitCols) {
      Floats sums[kUnitCols / kLanes] = {};
      for (Index at = col; at < end; at += stride) {
        Unroll<kUnitCols / kLanes>([&](auto v) KIMI_INLINE_LAMBDA {
          sums[v] += Load<Floats>(taps + at + v * kLanes) * Load<Floats>(window + at + v * kLanes);
        });
      }
      Unroll<kUnitCols / kLanes>(
          [&](auto v) KIMI_INLINE_LAMBDA { Store(out + col + v * kLanes, sums[v]); });
    }
    Floats squares{};
    for (Index col = 0; col < cols; col += kLanes) {
      const Floats values = Silu(Load<Floats>(out + col));
      squares += values * values;
      Store(out + col, values);
    }
    if (part == 2) return;
    const float inverse_square = part == 0 ? static_cast<float>(size_) : 1;
    const float scale = 1 / __builtin_sqrtf((Sum(squares) + kKdaLengthEpsilon) * inverse_square);
    for (Index col = 0; col < cols; col += kLanes)
      Store(out + col, Load<Floats>(out + col) * scale);
  }

  void MakeDecays(float* row) const {
    const bool bounded = args_.spec.bounded();
    const float bound = args_.spec.least_log_decay;
    const float rate = rate_;
    for (Index col = 0, cols = cols_; col < cols; col += kLanes) {
      const Floats z = Load<Floats>(row + col) + Load<Floats>(bias_ + col);
      Store(row + col, bounded ? Sigmoid(z * rate) * bound : Softplus(z) * -rate);
    }
    for (Index col = 0, cols = cols_; col < cols; col += kLanes) {
      Store(row + col, WithoutTiny(Exp(Load<Floats>(row + col))));
    }
  }

  void MakeGates(float* row) const {
    for (Index col = 0, cols = cols_; col < cols; col += kLanes) {
      Store(row + col, Load<Floats>(norm_ + col) / (1.0F + Exp(-Load<Floats>(row + col))));
    }
  }

  const KdaArgs& args_;
  Index head_;
  Index size_;
  Index cols_;
  Index stride_;
  Index past_;  // The earlier tokens that a convolution sees.
  Index end_row_;
  float* taps_;     // [3][taps]
  float* windows_;  // [3][past_ + kKdaChunk]: the convolutions' inputs.
  float* bias_;
  float* norm_;
  float* rows_;  // [5][kKdaChunk]
  float rate_ = 0;
  float strengths_[kKdaChunk];
};

}  // namespace kimi::cpu::KIMI_ISA
