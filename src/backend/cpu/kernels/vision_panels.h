// Panels of patches, and the ways into and out of them. A panel of floats is [values][kPanelCols].
// Rounded, it is a Panel: a scale for each lane, and then rows of words.
#pragma once

#include "backend/cpu/kernels/entry_points.h"
#include "backend/cpu/kernels/panel_product.h"
#include "backend/cpu/vision_kernels.h"

namespace kimi::cpu::KIMI_ISA {

// The panels that some rows touch.
class PanelRange {
 public:
  explicit PanelRange(RowRange rows) : rows_(rows) {}

  Index size() const { return CeilDiv(rows_.first + rows_.count - Start(0), kPanelCols); }

  // The row in lane 0 of a panel.
  Index Start(Index panel) const { return (rows_.first / kPanelCols + panel) * kPanelCols; }

  // The lanes that have one of the rows.
  RowRange Lanes(Index panel) const {
    const Index first = Max(rows_.first - Start(panel), Index{0});
    return {first, Min(rows_.first + rows_.count - Start(panel), kPanelCols) - first};
  }

 private:
  RowRange rows_;
};

// BF16 as a way to keep values that are multiplied as floats.
struct Bf16Storage {
  static constexpr Index kPerWord = 2;
  using Sums = Floats;

  KIMI_INLINE static Halves Round(Floats front, Floats back) {
    const auto round = [](Floats x) KIMI_INLINE_LAMBDA {
      const auto bits = As<Words>(x);
      return As<Halves>(Abs(x) <= __builtin_inff() ? bits + 0x7FFF + (bits >> 16 & 1) : ~Words{});
    };
    return [&]<int... kAt>(std::integer_sequence<int, kAt...>) KIMI_INLINE_LAMBDA {
      return __builtin_shufflevector(round(front), round(back), (2 * kAt + 1)...);
    }
    (std::make_integer_sequence<int, kPanelCols>{});
  }
};

template <typename Format>
KIMI_INLINE Halves RoundTo(Floats front, Floats back) {
  if constexpr (kIsScaled<Format>) {
    return RoundToHalves(front, back);
  } else {
    return Format::Round(front, back);
  }
}

// Each word gets one lane of both.
template <typename Format>
KIMI_INLINE Words RoundToPairs(Floats even, Floats odd) {
  const Halves halves = RoundTo<Format>(even, odd);
  return [&]<int... kAt>(std::integer_sequence<int, kAt...>) KIMI_INLINE_LAMBDA {
    return As<Words>(__builtin_shufflevector(halves, halves, (kAt / 2 + kAt % 2 * kLanes)...));
  }
  (std::make_integer_sequence<int, kPanelCols>{});
}

// Writes the scales of one vector of a panel's lanes, and returns their inverses. As in
// Int16Arithmetic, they bring a lane's Euclidean norm below 2^15.
template <typename Format>
KIMI_INLINE Floats ScaleLanes(const float* values, Index count, float* scales) {
  Floats scale = Splat(1.0F);
  if constexpr (kIsScaled<Format>) {
    Floats squares = Splat(__FLT_MIN__);
    for (Index i = 0; i < count; ++i) {
      const auto v = Load<Floats>(values + i * kPanelCols);
      squares += v * v;
    }
    for (int lane = 0; lane < kLanes; ++lane) scale[lane] = __builtin_sqrtf(squares[lane]) / 32700;
  }
  Store(scales, scale);
  return 1.0F / scale;
}

// Rounds a panel of floats.
template <typename Format>
void PackPanel(const float* values, Index count, float* out) {
  for (Index lane = 0; lane < kPanelCols; lane += kLanes) {
    const Floats inverse = ScaleLanes<Format>(values + lane, count, out + lane);
    const auto value = [&](Index i) KIMI_INLINE_LAMBDA {
      return i < count ? Load<Floats>(values + i * kPanelCols + lane) * inverse : Floats{};
    };
    float* words = out + kPanelCols + lane;
    for (Index i = 0; i < count; i += Format::kPerWord, words += kPanelCols) {
      if constexpr (Format::kPerWord == 1) {
        Store(words, value(i));
      } else {
        Store(words, RoundToPairs<Format>(value(i), value(i + 1)));
      }
    }
  }
}

// Writes some lanes of a panel of floats to rows of `out`. Reads up to a multiple of kLanes values.
KIMI_INLINE void WriteLanes(const float* values, Index count, RowRange lanes, float* out,
                            Index stride, bool accumulate) {
  alignas(64) float tile[kPanelCols * kTileCols];
  for (Index first = 0; first < count; first += kTileCols) {
    const Index cols = Min(kTileCols, count - first);
    for (Index col = 0; col < cols; col += kLanes) {
      TransposeRows(values + (first + col) * kPanelCols, kPanelCols, kPanelCols, tile + col,
                    kTileCols);
    }
    WriteTile({tile + lanes.first * kTileCols, lanes.count, cols, out + first, stride, accumulate});
  }
}

// Where KeptHeads has its values. Queries and keys are panels. The values of kKeyTile patches are
// their scales, and then [head_dim][kKeyTile], so that a word has one column of adjacent patches.
template <typename Format>
class HeadLayout {
 public:
  static constexpr Index kValueBytes = 4 / Format::kPerWord;
  enum Part : std::uint8_t { kQueries, kKeys, kValues };

  explicit HeadLayout(const KeptHeads& kept) : kept_(kept) {}

  Index words() const { return kept_.head_dim / Format::kPerWord; }

  // Of the panel or the tile that begins at `patch`.
  float* At(Index part, Index head, Index patch) const {
    const Index part_words = KeptHeads::PartBytes(kept_.patches, kept_.head_dim, kValueBytes) / 4;
    return static_cast<float*>(kept_.data) + (part * kept_.heads + head) * part_words +
           patch * (words() + 1);
  }

 private:
  KeptHeads kept_;
};

}  // namespace kimi::cpu::KIMI_ISA
