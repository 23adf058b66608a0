// One head's attention of some patches over all: out = softmax(q k^T / sqrt(head_dim)) v.
// Layout:   queries lie across the lanes; words of keys and values are broadcast from where they
//           are kept, or widened first if they are kept as BF16 and multiplied as floats.
// Work:     each panel of queries takes a tile of keys through two products, while it is in cache.
// Numerics: a float32 softmax with a running maximum. Its weights are rounded to the arithmetic.
// Reference: ReferenceBackend::BeginVision.
#pragma once

#include "backend/cpu/kernels/arena.h"
#include "backend/cpu/kernels/vision_panels.h"

namespace kimi::cpu::KIMI_ISA {

template <typename Arithmetic, typename Kept>
class VisionAttention {
 public:
  static void Attend(const KeptHeads& kept, Index head, RowRange queries, float* out,
                     void* scratch) {
    Arena arena(scratch, kVisionScratchBytes);
    VisionAttention attention(kept, head, arena);
    const PanelRange panels(queries);
    State states[kVisionGroupRows / kPanelCols];
    for (Index i = 0; i < panels.size(); ++i) states[i] = attention.Start(panels.Start(i), arena);

    for (Index key = 0; key < kept.patches; key += kKeyTile) {
      attention.TakeTile(key, Min(kKeyTile, kept.patches - key));
      for (Index i = 0; i < panels.size(); ++i) attention.Update(states[i]);
    }

    const Index dim = kept.head_dim;
    for (Index i = 0; i < panels.size(); ++i) {
      const State& state = states[i];
      for (Index at = 0; at < dim * kPanelCols; at += kLanes) {
        Store(state.mixed + at,
              Load<Floats>(state.mixed + at) / Load<Floats>(state.totals + at % kPanelCols));
      }
      const RowRange lanes = panels.Lanes(i);
      const Index row = panels.Start(i) + lanes.first - queries.first;
      WriteLanes(state.mixed, dim, lanes, out + (row * kept.heads + head) * dim, kept.heads * dim,
                 /*accumulate=*/false);
    }
  }

 private:
  using Layout = HeadLayout<Kept>;
  static constexpr bool kWidens = Kept::kPerWord != Arithmetic::kPerWord;
  static constexpr Index kPerWord = Arithmetic::kPerWord;

  // Of one panel of queries.
  struct State {
    const float* queries;
    float* peaks;
    float* totals;
    float* mixed;  // [head_dim][kPanelCols]
  };

  VisionAttention(const KeptHeads& kept, Index head, Arena& arena)
      : layout_(kept),
        head_(head),
        dim_(kept.head_dim),
        words_(dim_ / kPerWord),
        scale_(1 / __builtin_sqrtf(static_cast<float>(dim_))),
        scores_(arena.Take(kKeyTile * kPanelCols)),
        wide_(arena.Take(kWidens ? 2 * kKeyTile * (dim_ + 1) : 0)) {}

  State Start(Index patch, Arena& arena) const {
    const float* queries = layout_.At(Layout::kQueries, head_, patch);
    if constexpr (kWidens) queries = WidenPanel(queries, arena.Take((dim_ + 1) * kPanelCols));
    const Index size = (2 + RoundUp(dim_, kLanes)) * kPanelCols;
    float* peaks = arena.Take(size);
    std::memset(peaks, 0, BytesOf<float>(size));
    for (Index lane = 0; lane < kPanelCols; ++lane) peaks[lane] = -__FLT_MAX__;
    return {queries, peaks, peaks + kPanelCols, peaks + 2 * kPanelCols};
  }

  const float* WidenPanel(const float* panel, float* out) const {
    for (Index at = 0; at < layout_.words() * kPanelCols; at += kLanes) {
      const auto pairs = Load<Words>(panel + kPanelCols + at);
      float* even = out + kPanelCols + at + at / kPanelCols * kPanelCols;
      Store(even, pairs << 16);
      Store(even + kPanelCols, pairs & 0xFFFF0000);
    }
    return out;
  }

  void TakeTile(Index first, Index count) {
    count_ = count;
    keys_ = layout_.At(Layout::kKeys, head_, first);
    values_ = layout_.At(Layout::kValues, head_, first);
    if constexpr (kWidens) {
      for (Index key = 0; key < count; key += kPanelCols) {
        WidenPanel(layout_.At(Layout::kKeys, head_, first + key), wide_ + key * (dim_ + 1));
      }
      float* values = wide_ + kKeyTile * (dim_ + 1);
      for (Index at = 0; at < dim_ * kKeyTile; at += kLanes) {
        Store(values + kKeyTile + at, LoadBf16(values_ + kKeyTile + at / 2));
      }
      keys_ = wide_;
      values_ = values;
    }
  }

  void Update(const State& state) {
    for (Index key = 0; key < count_; key += kPanelCols) Score(state, key);
    for (Index lane = 0; lane < kPanelCols; lane += kLanes) Weigh(state, lane);
    Mix(state);
  }

  // Takes one panel of keys, and requests the next.
  void Score(const State& state, Index key) {
    const float* keys = keys_ + key * (words_ + 1);
    const Index next_keys = AddressOf(keys) + BytesOf<float>((words_ + 2) * kPanelCols);
    const auto request = [&](Index tile, Index k) KIMI_INLINE_LAMBDA {
      Prefetch<128>(next_keys + BytesOf<float>(k * kPanelCols) + 128 * tile);
    };
    MultiplyFixedPanel<Arithmetic>({.rows = Min(kPanelCols, count_ - key),
                                    .depth = words_,
                                    .a = keys + kPanelCols,
                                    .a_stride = 1,
                                    .a_step = kPanelCols,
                                    .b = state.queries + kPanelCols,
                                    .b_stride = kPanelCols,
                                    .c = scores_ + key * kPanelCols,
                                    .c_stride = kPanelCols,
                                    .a_scales = keys,
                                    .b_scales = state.queries},
                                   request);
  }

  // Each tile requests the next one's values.
  void Mix(const State& state) {
    constexpr Index kRowWords = kKeyTile / kPerWord;
    const Index values = AddressOf(values_ + kKeyTile);
    const auto request = [&](Index tile, Index k) KIMI_INLINE_LAMBDA {
      Prefetch<16 * kPanelTileRows>(values +
                                    BytesOf<float>(((tile + 1) * kRowWords + k) * kPanelTileRows));
    };
    MultiplyFixedPanel<Arithmetic>({.rows = dim_,
                                    .depth = count_ / kPerWord,
                                    .a = values_ + kKeyTile,
                                    .a_stride = kRowWords,
                                    .a_step = 1,
                                    .b = scores_,
                                    .b_stride = kPanelCols,
                                    .c = state.mixed,
                                    .c_stride = kPanelCols,
                                    .c_scales = decays_,
                                    .b_scales = weight_scales_},
                                   request);
  }

  // Turns one vector of scores into words of weights, and notes by how much a new peak shrinks
  // earlier ones.
  void Weigh(const State& state, Index lane) {
    float* scores = scores_ + lane;
    const Index count = count_;
    const float scale = scale_;
    const auto score = [&](Index j)
                           KIMI_INLINE_LAMBDA { return Load<Floats>(scores + j * kPanelCols); };
    Floats highest[4] = {score(0), score(1), score(2), score(3)};
    for (Index j = 4; j < count; j += 4) {
      Unroll<4>([&](auto i) KIMI_INLINE_LAMBDA { highest[i] = Max(highest[i], score(j + i)); });
    }
    const auto old_peak = Load<Floats>(state.peaks + lane);
    const Floats peak =
        Max(old_peak, Max(Max(highest[0], highest[1]), Max(highest[2], highest[3])) * scale);
    const Floats decay = Exp(old_peak - peak);

    Floats total{};
    for (Index j = 0; j < count; j += 4) {
      Floats weights[4];
      Unroll<4>([&](auto i) KIMI_INLINE_LAMBDA {
        const Floats x = score(j + i) * scale - peak;
        weights[i] = Kept::kPerWord == 2 ? CoarseExp(x) : Exp(x);
      });
      total += weights[0] + weights[1] + (weights[2] + weights[3]);
      if constexpr (kPerWord == 2 && !kIsScaled<Arithmetic>) {
        Unroll<2>([&](auto i) KIMI_INLINE_LAMBDA {
          Store(scores + (j / 2 + i) * kPanelCols,
                RoundToPairs<Arithmetic>(weights[2 * i], weights[2 * i + 1]));
        });
      } else {
        Unroll<4>([&](auto i)
                      KIMI_INLINE_LAMBDA { Store(scores + (j + i) * kPanelCols, weights[i]); });
      }
    }
    if constexpr (kIsScaled<Arithmetic>) {
      Store(weight_scales_ + lane, RoundWeights(scores, values_, count));
    }
    Store(state.peaks + lane, peak);
    Store(state.totals + lane, Load<Floats>(state.totals + lane) * decay + total);
    Store(decays_ + lane, decay);
  }

  Layout layout_;
  Index head_;
  Index dim_;
  Index words_;
  float scale_;
  float* scores_;  // [kKeyTile][kPanelCols]
  float* wide_;    // The tile's keys and then its values, laid out as if kept as floats.

  Index count_ = 0;  // Of the tile's keys.
  const float* keys_ = nullptr;
  const float* values_ = nullptr;
  float decays_[kPanelCols];
  float weight_scales_[kPanelCols];
};

}  // namespace kimi::cpu::KIMI_ISA
