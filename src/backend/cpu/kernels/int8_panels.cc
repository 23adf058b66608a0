// Integer weights times many int8 inputs: the prefill path.
// Layout:   weights are unpacked once, losslessly, into panels two vectors wide. Rows lie across
// the
//           lanes, four codes to a lane, so a product needs no horizontal sum.
// Work:     a register tile is a panel by kIntTileRows inputs. The panels of a block of columns
// stay
//           in cache while all inputs pass, and the next rows are prefetched during unpacking.
// Numerics: a group's integer product is exact, and is scaled and summed in float32.
#include "backend/cpu/kernels/decoders/decoders.h"
#include "backend/cpu/kernels/entry_points.h"
#include "backend/cpu/kernels/int8_terms.h"

namespace kimi::cpu::KIMI_ISA {
namespace {

constexpr Index kPanelRows = 2 * kLanes;

// Columns unpacked at a time. Few inputs use a panel only briefly, so it should not leave the
// first-level cache; with many, longer runs matter more.
constexpr Index kNarrowBlockCols = 512;
constexpr Index kWideBlockCols = 2048;
constexpr Index kMostInputsForNarrowBlocks = 24;

// One group of columns of a panel. The last index is the vector.
template <CodeFormat kFormat>
struct PanelGroup {
  Bytes codes[kFormat.group / 4][2];
  Floats factors[kFormat.has_min ? 2 : 1][2];  // The scales, then the mins.
};

// One stripe of one row, on its way into a panel.
struct alignas(64) UnpackedStripe {
  std::uint8_t codes[kStripeCols];
  float factors[2][kStripeCols / 16];
};

// A block of columns of kLanes rows.
using UnpackedRows = UnpackedStripe[kWideBlockCols / kStripeCols][kLanes];

// Unpacks a block of columns of `rows` rows; further lanes repeat the last row. Meanwhile requests
// as many bytes as it reads, from `ahead` bytes into the matrix.
template <typename Decoder>
void Unpack(const Matrix& weights, Index first_row, Index rows, Index first_col, Index cols,
            Index& ahead, UnpackedRows& out) {
  Index next = ahead;
  for (Index lane = 0; lane < kLanes; ++lane) {
    const auto unpack = [&](const Decoder& decoder) KIMI_INLINE_LAMBDA {
      Prefetch<Decoder::kStripeBytes, 2>(weights.data, next);
      next += Decoder::kStripeBytes * decoder.units / kStripeUnits;

      UnpackedStripe& stripe = out[decoder.stripe - first_col / kStripeCols][lane];
      const auto factors = decoder.Scales();
      Unroll<decltype(factors)::kEights>([&](Index eight) KIMI_INLINE_LAMBDA {
        Store(stripe.factors[0] + 8 * eight, factors.scale[eight]);
        if (Decoder::kFormat.has_min) Store(stripe.factors[1] + 8 * eight, factors.min[eight]);
      });
      ForEachVector(decoder, [&](Index chunk, Bytes codes)
                                 KIMI_INLINE_LAMBDA { Store(stripe.codes + 16 * chunk, codes); });
    };
    ForEachStripe<Decoder>(weights, first_row + Min(lane, rows - 1), first_col, cols, unpack);
  }
  ahead = next;
}

// Fills one of the two vectors of a panel's groups.
template <CodeFormat kFormat>
void Interleave(const UnpackedRows& rows, Index cols, Index vector, PanelGroup<kFormat>* panel) {
  constexpr int kGroup = kFormat.group;
  for (Index col = 0; col < cols; col += Index{4} * kGroup, panel += 4) {
    const UnpackedStripe& stripe = rows[col / kStripeCols][0];
    const Index offset = col % kStripeCols;
    Words columns[4];
    Unroll<kFormat.has_min ? 2 : 1>([&](auto kind) KIMI_INLINE_LAMBDA {
      LoadColumns(stripe.factors[kind] + offset / kGroup, sizeof(stripe), columns);
      Unroll<4>([&](auto i) KIMI_INLINE_LAMBDA {
        panel[i].factors[kind][vector] = As<Floats>(columns[i]);
      });
    });
    Unroll<4 * kGroup / 16>([&](Index chunk) KIMI_INLINE_LAMBDA {
      LoadColumns(stripe.codes + offset + 16 * chunk, sizeof(stripe), columns);
      Unroll<4>([&](auto i) KIMI_INLINE_LAMBDA {
        const Index step = 4 * chunk + i;
        panel[step / (kGroup / 4)].codes[step % (kGroup / 4)][vector] = As<Bytes>(columns[i]);
      });
    });
  }
}

// Adds the product of one group of a panel and the same group of kInputs inputs to `sums`.
template <CodeFormat kFormat, int kInputs>
KIMI_INLINE void MultiplyGroup(const PanelGroup<kFormat>& weights,
                               const Int8Stripe* const (&inputs)[kInputs], Index group,
                               Floats (&sums)[kInputs][2]) {
  constexpr int kGroup = kFormat.group;
  Ints dots[kInputs][2];
  Unroll<kInputs>([&](auto i) KIMI_INLINE_LAMBDA {
    dots[i][0] = dots[i][1] = DotStart<kFormat.zero>(TermsOf<kGroup>(*inputs[i]).code_sum[group]);
  });
  Unroll<kGroup / 4>([&](Index step) KIMI_INLINE_LAMBDA {
    Unroll<kInputs>([&](auto i) KIMI_INLINE_LAMBDA {
      const Ints four = Splat(Load<std::int32_t>(inputs[i]->codes + group * kGroup + 4 * step));
      Unroll<2>([&](auto v) KIMI_INLINE_LAMBDA {
        dots[i][v] = DotStep<kFormat.bits>(dots[i][v], weights.codes[step][v], As<Bytes>(four));
        Pin(dots[i][v]);
      });
    });
  });
  Unroll<kInputs>([&](auto i) KIMI_INLINE_LAMBDA {
    const GroupTerms<kGroup>& terms = TermsOf<kGroup>(*inputs[i]);
    Unroll<2>([&](auto v) KIMI_INLINE_LAMBDA {
      const Floats dot = ToFloats(DotTotal<kFormat.bits>(dots[i][v]));
      sums[i][v] += dot * (weights.factors[0][v] * terms.scale[group]);
      if constexpr (kFormat.has_min) sums[i][v] -= weights.factors[1][v] * terms.sum[group];
    });
  });
}

// Adds the product of a panel and kInputs inputs to `tile`; in the first block, stores it.
template <CodeFormat kFormat, int kInputs>
__attribute__((noinline)) void MultiplyTile(const PanelGroup<kFormat>* panel, const Inputs& inputs,
                                            Index first_input, Index first_col, Index cols,
                                            float* tile) {
  const Int8Stripe* stripes[kInputs];
  Floats sums[kInputs][2];
  Unroll<kInputs>([&](auto i) KIMI_INLINE_LAMBDA {
    stripes[i] = inputs.Row<Int8Stripe>(first_input + i) + first_col / kStripeCols;
    Unroll<2>([&](auto v) KIMI_INLINE_LAMBDA {
      sums[i][v] = first_col == 0 ? Floats{} : Load<Floats>(tile + i * kTileCols + v * kLanes);
    });
  });
  for (Index col = 0; col < cols; col += kStripeCols) {
    const Index groups = Min(kStripeCols, cols - col) / kFormat.group;
    for (Index group = 0; group < groups; ++group) MultiplyGroup(*panel++, stripes, group, sums);
    Unroll<kInputs>([&](auto i) KIMI_INLINE_LAMBDA { ++stripes[i]; });
  }
  Unroll<kInputs>([&](auto i) KIMI_INLINE_LAMBDA {
    Unroll<2>([&](auto v)
                  KIMI_INLINE_LAMBDA { Store(tile + i * kTileCols + v * kLanes, sums[i][v]); });
  });
}

template <CodeFormat kFormat>
void MultiplyPanels(const Product& product, decltype(Unpack<Q8_0Decoder>)* unpack) {
  struct Scratch {
    UnpackedRows rows;
    PanelGroup<kFormat> groups[kTileCols / kPanelRows * kWideBlockCols / kFormat.group];
  };
  static_assert(sizeof(Scratch) <= kProductScratchBytes);
  auto& scratch = *static_cast<Scratch*>(product.scratch);

  const Matrix& weights = product.weights;
  const Index panels = CeilDiv(product.rows, kPanelRows);
  const Index block_cols =
      product.inputs.count <= kMostInputsForNarrowBlocks ? kNarrowBlockCols : kWideBlockCols;
  const auto panel_at = [&](Index i) { return scratch.groups + i * block_cols / kFormat.group; };
  Index ahead = (product.first_row + product.rows) * weights.row_bytes;

  for (Index col = 0; col < weights.cols; col += block_cols) {
    const Index cols = Min(block_cols, weights.cols - col);
    for (Index vector = 0; vector < 2 * panels; ++vector) {
      const Index row = Min(vector * kLanes, product.rows - 1);
      unpack(weights, product.first_row + row, product.rows - row, col, cols, ahead, scratch.rows);
      Interleave(scratch.rows, cols, vector % 2, panel_at(vector / 2));
    }
    ForEachTile<kIntTileRows>(product.inputs.count, [&](Index first, auto inputs) {
      for (Index i = 0; i < panels; ++i) {
        MultiplyTile<kFormat, decltype(inputs)::value>(
            panel_at(i), product.inputs, first, col, cols,
            product.tile + first * kTileCols + i * kPanelRows);
      }
    });
  }
}

}  // namespace

void MultiplyInt8Panels(const Product& product) {
  IntegerDecoders::Visit(product.weights, [&]<typename Decoder>(std::type_identity<Decoder>) {
    MultiplyPanels<Decoder::kFormat>(product, Unpack<Decoder>);
  });
}

}  // namespace kimi::cpu::KIMI_ISA
