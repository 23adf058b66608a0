// Absorbed latent attention over one span of the cache, as two matrix products.
// Layout:   all heads share the cache, so they lie across the lanes of the queries and scores, and
//           the softmax needs no horizontal step.
// Work:     kAttentionPositions cache rows at a time are widened to float32 and used for both the
//           scores and the values.
// Numerics: float32, with a running maximum. Reference: ReferenceBackend::MlaAttend.
#include "backend/cpu/kernels/entry_points.h"
#include "backend/cpu/kernels/float_tile.h"

namespace kimi::cpu::KIMI_ISA {
namespace {

class SpanAttention {
 public:
  explicit SpanAttention(const AttentionSpan& span)
      : span_(span),
        lanes_(RoundUp(span.heads, kPanelCols)),
        queries_(static_cast<float*>(span.scratch)),
        keys_(queries_ + kAttentionHeads * span.stride),
        scores_(keys_ + kAttentionPositions * span.stride),
        decays_(scores_ + kAttentionPositions * kAttentionHeads) {}

  void Run() {
    TransposeQueries();
    for (Index head = 0; head < lanes_; ++head) {
      span_.peaks[head] = -__builtin_inff();
      span_.totals[head] = 0;
    }
    for (Index position = span_.begin; position < span_.end; position += kAttentionPositions) {
      const Index count = Min(kAttentionPositions, span_.end - position);
      LoadKeys(position, count);
      Score(count);
      Exponentiate(count);
      Mix(count, position == span_.begin);
    }
  }

 private:
  float* QueryPanel(Index head) const { return queries_ + head * span_.stride; }

  void TransposeQueries() {
    const Index row_bytes = BytesOf<float>(span_.stride);
    for (Index head = 0; head < lanes_; head += kLanes) {
      const float* rows = span_.queries + Min(head, span_.heads) * span_.stride;
      if (head + kLanes > span_.heads) {  // Missing heads become zeros, by way of unused scratch.
        std::memset(keys_, 0, kLanes * row_bytes);
        std::memcpy(keys_, rows, Max(span_.heads - head, Index{0}) * row_bytes);
        rows = keys_;
      }
      const Index vector = head % kPanelCols;
      FillPanelVector(rows, row_bytes, span_.args.cache.width, QueryPanel(head - vector) + vector);
    }
  }

  void LoadKeys(Index position, Index count) {
    const CacheLayer& cache = span_.args.cache;
    const Matrix rows =
        MakeMatrix(cache.type == CacheType::kF32 ? Encoding::kF32 : Encoding::kBf16, count,
                   cache.width, cache.Row(span_.args.batch.Slot(span_.row, position)));
    for (Index i = 0; i < count; ++i)
      DecodeFloats(rows, i, 0, cache.width, keys_ + i * span_.stride);
  }

  void Score(Index count) {
    for (Index head = 0; head < lanes_; head += kPanelCols) {
      MultiplyPanel<FloatMac>(count, [&](Index i) { return keys_ + i * span_.stride; },
                              {span_.args.cache.width, 1, QueryPanel(head), kPanelCols,
                               scores_ + head, kAttentionHeads, false});
    }
  }

  // Turns scores into weights, and notes by how much a new peak shrinks the earlier ones.
  void Exponentiate(Index count) {
    const float scale = span_.args.scale;
    for (Index head = 0; head < lanes_; head += kLanes) {
      float* scores = scores_ + head;
      const auto old_peak = Load<Floats>(span_.peaks + head);
      Floats peak = old_peak;
      for (Index i = 0; i < count; ++i) {
        peak = Max(peak, Load<Floats>(scores + i * kAttentionHeads) * scale);
      }
      const Floats decay = Exp(old_peak - peak);
      Floats total = Load<Floats>(span_.totals + head) * decay;
      for (Index i = 0; i < count; ++i) {
        const Floats weight = Exp(Load<Floats>(scores + i * kAttentionHeads) * scale - peak);
        Store(scores + i * kAttentionHeads, weight);
        total += weight;
      }
      Store(span_.peaks + head, peak);
      Store(span_.totals + head, total);
      Store(decays_ + head, decay);
    }
  }

  void Mix(Index count, bool first) {
    const Index latent = span_.args.spec.latent_dim;
    for (Index head = 0; !first && head < span_.heads; ++head) {
      if (decays_[head] == 1) continue;
      float* mixed = span_.mixed + head * span_.stride;
      for (Index i = 0; i < latent; i += kLanes) {
        Store(mixed + i, Load<Floats>(mixed + i) * decays_[head]);
      }
    }
    for (Index col = 0; col < latent; col += kPanelCols) {
      MultiplyPanel<FloatMac>(span_.heads, [&](Index head) { return scores_ + head; },
                              {count, kAttentionHeads, keys_ + col, span_.stride, span_.mixed + col,
                               span_.stride, !first});
    }
  }

  const AttentionSpan& span_;
  Index lanes_;     // The heads, rounded up to whole panels.
  float* queries_;  // [lanes_ / kPanelCols][stride][kPanelCols]
  float* keys_;     // [kAttentionPositions][stride]
  float* scores_;   // [kAttentionPositions][kAttentionHeads]
  float* decays_;   // [kAttentionHeads]
};

}  // namespace

void Attend(const AttentionSpan& span) { SpanAttention(span).Run(); }

}  // namespace kimi::cpu::KIMI_ISA
