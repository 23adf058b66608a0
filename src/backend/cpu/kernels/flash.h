// Attention of many queries over the same keys and values, a page of positions at a time. Both
// forms of latent attention are this, with other queries and keys.
// Layout:   queries lie across the lanes of panels, so the softmax has no horizontal step and a
//           result does not depend on the other lanes. Words of keys and values are broadcast.
// Work:     a page is packed once, and each panel then takes it through two matrix products.
// Numerics: a float32 softmax with a running maximum. In int16, the rotary part of a query or key
//           has a scale of its own, because it can be far larger than the rest.
// Reference: ReferenceBackend::MlaAttend.
#pragma once

#include "backend/cpu/kernels/arena.h"
#include "backend/cpu/kernels/entry_points.h"
#include "backend/cpu/kernels/panel_product.h"

namespace kimi::cpu::KIMI_ISA {

// The cache row of one position, as floats.
inline void ReadCache(const AttentionSpan& span, Index position, float* out) {
  DecodeCacheRow(span.args.cache, span.args.batch.Slot(span.row, position), out);
}

struct FlashShape {
  Index key_dim;  // Without the rotary part.
  Index rope_dim;
  Index value_dim;
  bool values_are_keys;
  Index position_step;  // From one query's position to the next one's: 0 or 1.
};

template <typename Arithmetic>
class Flash {
 public:
  Flash(const AttentionSpan& span, const FlashShape& shape, Arena& arena)
      : span_(span),
        shape_(shape),
        rope_at_(PackedWords<Arithmetic>(shape.key_dim)),
        value_at_(shape.values_are_keys ? 0 : rope_at_ + PackedWords<Arithmetic>(shape.rope_dim)),
        row_stride_(Max(rope_at_ + PackedWords<Arithmetic>(shape.rope_dim),
                        value_at_ + PackedWords<Arithmetic>(shape.value_dim)) +
                    16),
        value_cols_(RoundUp(shape.value_dim, kUnitCols)),
        group_size_(QueryPanel::Size(shape.key_dim) + QueryPanel::Size(shape.rope_dim) +
                    (value_cols_ + 2) * kPanelCols),
        groups_(arena.Take(CeilDiv(span.queries.count, kPanelCols) * group_size_)),
        rows_(arena.Take(kPageTokens * row_stride_)),
        pairs_(arena.Take(kPageTokens / 2 * (value_cols_ + 16))),
        scores_(arena.Take(kPageTokens * kPanelCols)) {
    for (Index first = 0; first < span.queries.count; first += kPanelCols) Start(first);
  }

  // Sets position `j` of the page.
  void Set(Index j, const float* key, const float* rope, const float* value) {
    float* row = rows_ + j * row_stride_;
    key_scales_[j] = Arithmetic::Pack(key, shape_.key_dim, row);
    rope_scales_[j] = Arithmetic::Pack(rope, shape_.rope_dim, row + rope_at_);
    value_scales_[j] = shape_.values_are_keys
                           ? key_scales_[j]
                           : Arithmetic::Pack(value, shape_.value_dim, row + value_at_);
  }

  // Attends to the `count` positions that were set, of which the first is `position`.
  void Attend(Index position, Index count) {
    if constexpr (kIsScaled<Arithmetic>) PairValues(count);
    // Each panel requests a share of the next page, if its rows are neighbours.
    const CacheLayer& cache = span_.args.cache;
    const Index next = Min(position + kPageTokens, span_.end - 1) / kPageTokens * kPageTokens;
    const Index next_page = AddressOf(cache.Row(span_.args.batch.Slot(span_.row, next)));
    const Index share = (cache.row_bytes() << span_.args.batch.page_bits) /
                        CeilDiv(span_.queries.count, kPanelCols);

    for (Index first = 0; first < span_.queries.count; first += kPanelCols) {
      const Index seen = PositionOf(first) - position + 1;  // By the first lane.
      const Index most = Min(count, seen + shape_.position_step * (kPanelCols - 1));
      if (most <= 0) continue;
      const Group group = GroupAt(first);
      Score(group, most);
      if (seen < most) Mask(seen, most);
      for (Index lane = 0; lane < kPanelCols; lane += kLanes) {
        Exponentiate(group, lane, most);
        if constexpr (kIsScaled<Arithmetic>) {
          Store(weight_scales_ + lane, RoundWeights(scores_ + lane, value_scales_, most));
        }
      }
      Mix(group, most, next_page + first / kPanelCols * share, share);
    }
  }

  void Finish() {
    const PartialAttention& out = span_.out;
    for (Index first = 0; first < span_.queries.count; first += kPanelCols) {
      const Group group = GroupAt(first);
      const Index lanes = Min(kPanelCols, span_.queries.count - first);
      // The page's rows are free, and have room for the whole panel.
      for (Index col = 0; col < value_cols_; col += kLanes) {
        TransposeRows(group.mixed + col * kPanelCols, kPanelCols, lanes, rows_ + col, value_cols_);
      }
      for (Index i = 0; i < lanes; ++i) {
        std::memcpy(out.mixed + (first + i) * out.stride, rows_ + i * value_cols_,
                    BytesOf<float>(shape_.value_dim));
        out.peaks[first + i] = group.peaks[i];
        out.totals[first + i] = group.totals[i];
      }
    }
  }

 private:
  using QueryPanel = Panel<Arithmetic>;
  static_assert(kPanelCols * Arithmetic::kPerWord <= kPageTokens);

  // What is kept for one panel of queries.
  struct Group {
    QueryPanel keys;
    QueryPanel ropes;
    float* peaks;
    float* totals;
    float* mixed;  // [value_cols_][kPanelCols]
  };

  Group GroupAt(Index first) const {
    float* keys = groups_ + first / kPanelCols * group_size_;
    float* ropes = keys + QueryPanel::Size(shape_.key_dim);
    float* peaks = ropes + QueryPanel::Size(shape_.rope_dim);
    return {{keys}, {ropes}, peaks, peaks + kPanelCols, peaks + 2 * kPanelCols};
  }

  Index PositionOf(Index query) const {
    return span_.args.batch.positions[span_.row] + query * shape_.position_step;
  }

  void Start(Index first) {
    const Group group = GroupAt(first);
    const Index lanes = Min(kPanelCols, span_.queries.count - first);
    const auto from = [&](Index col) {
      return [&, col](Index i) { return span_.queries.template Row<float>(first + i) + col; };
    };
    group.keys.Fill(lanes, shape_.key_dim, from(0), rows_);
    group.ropes.Fill(lanes, shape_.rope_dim, from(shape_.key_dim), rows_);
    for (Index i = 0; i < kPanelCols; ++i) group.peaks[i] = -__FLT_MAX__;
    std::memset(group.totals, 0, BytesOf<float>((value_cols_ + 1) * kPanelCols));
  }

  // The second product sums over positions, so a word must hold one column of two of them.
  void PairValues(Index count) {
    for (Index j = 0; j < count; j += 2) {
      const float* even = rows_ + j * row_stride_ + value_at_;
      const float* odd = j + 1 < count ? even + row_stride_ : even;
      float* out = pairs_ + j / 2 * (value_cols_ + 16);
      for (Index col = 0; col < value_cols_; col += kLanes) {
        Store(out + col,
              As<Words>(LoadBf16(even + col / 2)) >> 16 | As<Words>(LoadBf16(odd + col / 2)));
      }
    }
  }

  void Score(const Group& group, Index count) {
    const auto multiply = [&](const QueryPanel& panel, Index dims, Index at, const float* scales) {
      MultiplyPanel<Arithmetic>({.rows = count,
                                 .depth = CeilDiv(dims, Arithmetic::kPerWord),
                                 .a = rows_ + at,
                                 .a_stride = row_stride_,
                                 .a_step = 1,
                                 .b = panel.words(),
                                 .b_stride = kPanelCols,
                                 .c = scores_,
                                 .c_stride = kPanelCols,
                                 .c_scales = at > 0 ? KeepAll() : nullptr,
                                 .a_scales = scales,
                                 .b_scales = panel.scales()});
    };
    multiply(group.keys, shape_.key_dim, 0, key_scales_);
    multiply(group.ropes, shape_.rope_dim, rope_at_, rope_scales_);
  }

  // Lane i sees only seen + i positions.
  void Mask(Index seen, Index count) {
    for (Index j = Max(seen, Index{0}); j < count; ++j) {
      for (Index i = 0; i <= j - seen; ++i) scores_[j * kPanelCols + i] = -__builtin_inff();
    }
  }

  // Turns one vector of scores into weights, and notes by how much a new peak shrinks earlier ones.
  void Exponentiate(const Group& group, Index lane, Index count) {
    const float scale = span_.args.scale;
    float* scores = scores_ + lane;
    const auto old_peak = Load<Floats>(group.peaks + lane);
    Floats peak = old_peak;
    for (Index j = 0; j < count; ++j) {
      peak = Max(peak, Load<Floats>(scores + j * kPanelCols) * scale);
    }
    const Floats decay = Exp(old_peak - peak);
    Floats total = Load<Floats>(group.totals + lane) * decay;
    for (Index j = 0; j < count; ++j) {
      const Floats x = Load<Floats>(scores + j * kPanelCols) * scale - peak;
      const Floats weight = kIsScaled<Arithmetic> ? CoarseExp(x) : Exp(x);
      Store(scores + j * kPanelCols, weight);
      total += weight;
    }
    Store(group.peaks + lane, peak);
    Store(group.totals + lane, total);
    Store(decays_ + lane, decay);
  }

  void Mix(const Group& group, Index count, Index prefetch, Index prefetch_bytes) {
    constexpr bool kPaired = kIsScaled<Arithmetic>;
    MultiplyPanel<Arithmetic>({.rows = shape_.value_dim,
                               .depth = CeilDiv(count, Arithmetic::kPerWord),
                               .a = kPaired ? pairs_ : rows_ + value_at_,
                               .a_stride = 1,
                               .a_step = kPaired ? value_cols_ + 16 : row_stride_,
                               .b = scores_,
                               .b_stride = kPanelCols,
                               .c = group.mixed,
                               .c_stride = kPanelCols,
                               .c_scales = decays_,
                               .b_scales = weight_scales_,
                               .prefetch = prefetch,
                               .prefetch_step = CeilDiv(prefetch_bytes, shape_.value_dim)});
  }

  const AttentionSpan& span_;
  FlashShape shape_;
  Index rope_at_;  // In a row of the page, in words.
  Index value_at_;
  Index row_stride_;
  Index value_cols_;
  Index group_size_;
  float* groups_;
  float* rows_;    // [kPageTokens][row_stride_]
  float* pairs_;   // [kPageTokens / 2][value_cols_ + 16]
  float* scores_;  // [kPageTokens][kPanelCols]
  float decays_[kPanelCols];
  float weight_scales_[kPanelCols];
  float key_scales_[kPageTokens];
  float rope_scales_[kPageTokens];
  float value_scales_[kPageTokens];
};

}  // namespace kimi::cpu::KIMI_ISA
