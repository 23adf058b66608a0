// The register-tiled product of rows with a panel:
//   C[i][0, kPanelCols) += sum_k A[i][k] * B[k][0, kPanelCols)
// Elements of A are broadcast, so A may have any layout. An element is one word.
#pragma once

#include "backend/cpu/kernels/arithmetic.h"
#include "backend/cpu/kernels/prefetch.h"

namespace kimi::cpu::KIMI_ISA {

// Strides are in words.
struct PanelProduct {
  Index rows;
  Index depth;
  const void* a;
  Index a_stride;
  Index a_step;  // From A[i][k] to A[i][k + 1].
  const void* b;
  Index b_stride;
  float* c;
  Index c_stride;
  const float* c_scales;      // [kPanelCols]: how much of C is kept. If null, it is overwritten.
  const float* c_row_scales;  // [rows]: the same by row, in place of those.

  // Only for an arithmetic with scales.
  const float* a_scales;  // [rows], or null for 1.
  const float* b_scales;  // [kPanelCols]

  // Memory to request meanwhile, and how many bytes of it for each row.
  Index prefetch;
  Index prefetch_step;
};

// As PanelProduct::c_scales, keeps all of C.
KIMI_INLINE const float* KeepAll() {
  static constexpr Floats kOnes[2] = {Floats{} + 1, Floats{} + 1};
  return reinterpret_cast<const float*>(kOnes);
}

template <typename Arithmetic, int kRows>
KIMI_INLINE void StorePanelTile(const PanelProduct& product, Index first,
                                const typename Arithmetic::Sums (&sums)[kRows][2]) {
  const PanelProduct p = product;  // Stores to C cannot change a copy.
  Unroll<kRows>([&](auto i) KIMI_INLINE_LAMBDA {
    Unroll<2>([&](auto v) KIMI_INLINE_LAMBDA {
      Floats values = ToFloats(sums[i][v]);
      if constexpr (kIsScaled<Arithmetic>) {
        if (p.a_scales != nullptr) values *= p.a_scales[first + i];
        values *= Load<Floats>(p.b_scales + v * kLanes);
      }
      float* c = p.c + (first + i) * p.c_stride + v * kLanes;
      if (p.c_scales != nullptr) values += Load<Floats>(c) * Load<Floats>(p.c_scales + v * kLanes);
      if (p.c_row_scales != nullptr) values += Load<Floats>(c) * p.c_row_scales[first + i];
      Store(c, values);
    });
  });
}

// One word of A, in every lane.
template <typename Arithmetic>
KIMI_INLINE Words SplatWord(const std::uint32_t* address) {
  using Word = std::conditional_t<kIsScaled<Arithmetic>, std::int32_t, float>;
  return As<Words>(Splat(Load<Word>(address)));
}

template <typename Arithmetic, int kRows>
__attribute__((noinline)) void MultiplyPanelTile(const PanelProduct& product, Index first) {
  const std::uint32_t* a[kRows];
  Unroll<kRows>([&](auto i) KIMI_INLINE_LAMBDA {
    a[i] = static_cast<const std::uint32_t*>(product.a) + (first + i) * product.a_stride;
  });
  typename Arithmetic::Sums sums[kRows][2] = {};
  const auto* b = static_cast<const std::uint32_t*>(product.b);
  const Index end = product.depth * product.a_step;
  for (Index k = 0; k < end; k += product.a_step, b += product.b_stride) {
    const Words columns[2] = {Load<Words>(b), Load<Words>(b + kLanes)};
    Unroll<kRows>([&](auto i) KIMI_INLINE_LAMBDA {
      const Words word = SplatWord<Arithmetic>(a[i] + k);
      sums[i][0] = Arithmetic::Add(sums[i][0], columns[0], word);
      sums[i][1] = Arithmetic::Add(sums[i][1], columns[1], word);
    });
  }

  StorePanelTile<Arithmetic>(product, first, sums);
}

template <typename Arithmetic>
void MultiplyPanel(const PanelProduct& product) {
  Index requested = 0;
  ForEachTile<kPanelTileRows>(product.rows, [&](Index first, auto rows) KIMI_INLINE_LAMBDA {
    for (; requested < (first + rows) * product.prefetch_step; requested += 64) {
      Prefetch<64, Cache::kSecondLevel>(product.prefetch + requested);
    }
    MultiplyPanelTile<Arithmetic, decltype(rows)::value>(product, first);
  });
}

// The same, unrolled, for a caller whose strides and choice of scales are constants. It leaves
// prefetching to request(tile, k), which is called before every fourth step of each whole tile.
template <typename Arithmetic, typename Request>
KIMI_INLINE void MultiplyFixedPanel(const PanelProduct& product, const Request& request) {
  Index first = 0;
  for (Index tile = 0; first + kPanelTileRows <= product.rows; ++tile, first += kPanelTileRows) {
    typename Arithmetic::Sums sums[kPanelTileRows][2] = {};
    const auto* a = static_cast<const std::uint32_t*>(product.a) + first * product.a_stride;
    const auto* b = static_cast<const std::uint32_t*>(product.b);
    const auto step = [&](Index /*k*/) KIMI_INLINE_LAMBDA {
      const Words columns[2] = {Load<Words>(b), Load<Words>(b + kLanes)};
      Unroll<kPanelTileRows>([&](auto i) KIMI_INLINE_LAMBDA {
        const Words word = SplatWord<Arithmetic>(a + i * product.a_stride);
        Unroll<2>([&](auto v) KIMI_INLINE_LAMBDA {
          sums[i][v] = Arithmetic::Add(sums[i][v], columns[v], word);
          Pin(sums[i][v]);
        });
      });
      a += product.a_step;
      b += product.b_stride;
    };
    Index k = 0;
    for (; k + 4 <= product.depth; k += 4) {
      request(tile, k);
      Unroll<4>(step);
    }
    for (; k < product.depth; ++k) step(k);
    StorePanelTile<Arithmetic>(product, first, sums);
  }
  if (first == product.rows) return;
  const PanelProduct copy = product;  // If the original's address escaped, nothing would be folded.
  WithConstant<kPanelTileRows - 1>(product.rows - first, [&](auto rows) KIMI_INLINE_LAMBDA {
    MultiplyPanelTile<Arithmetic, decltype(rows)::value>(copy, first);
  });
}

// Packs one vector of a panel of attention's weights, times their values' scales, into int16 pairs
// in place, and returns their scale. They add up to less than 2^16, so that no sum of their
// products with values overflows.
KIMI_INLINE Floats RoundWeights(float* weights, const float* value_scales, Index count) {
  const auto weight = [&](Index j) KIMI_INLINE_LAMBDA {
    return Load<Floats>(weights + j * kPanelCols) * value_scales[j];
  };
  Floats largest = Splat(__FLT_MIN__ * 32767);
  Floats total{};
  for (Index j = 0; j < count; ++j) {
    largest = Max(largest, weight(j));
    total += weight(j);
  }
  const Floats scale = Max(largest * (1.0F / 32767), total * (1.0F / 65400));
  const Floats inverse = 1.0F / scale;
  // The low bits of this sum are the rounded product.
  const auto rounded = [&](Index j)
                           KIMI_INLINE_LAMBDA { return As<Words>(weight(j) * inverse + 0x1p23F); };
  for (Index j = 0; j < count; j += 2) {
    const Words odd = j + 1 < count ? rounded(j + 1) << 16 : Words{};
    Store(weights + j / 2 * kPanelCols, (rounded(j) & 0xFFFF) | odd);
  }
  return scale;
}

// Up to kPanelCols rows of floats as the B of such a product.
template <typename Arithmetic>
struct Panel {
  static constexpr Index Size(Index dims) {
    return (PackedWords<Arithmetic>(dims) + 1) * kPanelCols;
  }

  const float* scales() const { return data; }
  const float* words() const { return data + kPanelCols; }

  // row(i) gives `dims` floats. Lanes from `rows` repeat the last. `scratch` takes kLanes packed
  // rows.
  template <typename Row>
  void Fill(Index rows, Index dims, const Row& row, float* scratch) const {
    const Index stride = PackedWords<Arithmetic>(dims);
    for (Index first = 0; first < kPanelCols; first += kLanes) {
      for (Index i = 0; i < kLanes; ++i) {
        data[first + i] =
            Arithmetic::Pack(row(Min(first + i, rows - 1)), dims, scratch + i * stride);
      }
      TransposeRows(scratch, stride, stride, data + kPanelCols + first, kPanelCols);
    }
  }

  float* data;
};

}  // namespace kimi::cpu::KIMI_ISA
