// Integer weights times many int8 inputs: the prefill path.
// Work: weights are unpacked once, losslessly, into panels for the micro-kernel of int8_tile.h. The
//       panels of a block of columns stay in cache while all inputs pass, and the upcoming weights
//       are prefetched meanwhile.
#include "backend/cpu/kernels/decoders/decoders.h"
#include "backend/cpu/kernels/entry_points.h"
#include "backend/cpu/kernels/int8_tile.h"

namespace kimi::cpu::KIMI_ISA {
namespace {

// The stripes and panels that are unpacked at a time. Few inputs use a panel only briefly, so it
// should not leave the first-level cache; with many, it matters more that they are read seldom.
struct Block {
  Index stripes;
  Index panels;
};
constexpr Block kSmallBlock = {2, 1};
constexpr Block kLargeBlock = {8, kTileCols / kPanelCols};

// Q2_K's codes still fit a byte when they are multiplied by their scales. That spares the kernel a
// third of its instructions, if running sums have 32 bits.
template <typename Decoder>
constexpr bool kScalesCodes = kVectorBytes == 64 && std::is_same_v<Decoder, Q2KDecoder>;

// Each chunk by its own scale. Two codes share a product, and none carries into the next.
template <int kChunk, std::size_t... kLane>
KIMI_INLINE Bytes Scaled(Bytes codes, Shorts16 scales, std::index_sequence<kLane...>) {
  auto each = __builtin_shufflevector(scales, scales, (kChunk + kLane / 8)...);
  return As<Bytes>(As<decltype(each)>(codes) * each);
}

template <typename Decoder>
KIMI_INLINE void UnpackStripe(const Decoder& decoder, std::uint32_t* out) {
  using Layout = StripeLayout<Decoder::kFormat>;
  ForEachVector(decoder, [&](auto chunk, Bytes codes) KIMI_INLINE_LAMBDA {
    if constexpr (kScalesCodes<Decoder>) {
      codes = Scaled<decltype(chunk)::value>(codes, decoder.Scales().scales,
                                             std::make_index_sequence<kVectorBytes / 2>());
    }
    Store(out + Index{4} * chunk, codes);
  });
  const auto factors = decoder.Scales();
  if constexpr (!Decoder::kFormat.integer_scales) {
    StoreScales(out + Layout::kFactors, factors);
    if constexpr (Decoder::kFormat.has_min) Store(out + Layout::kMins, decoder.Mins());
  } else {
    Unroll<Layout::kGroups / 8>([&](auto half) KIMI_INLINE_LAMBDA {
      Store(out + Layout::kFactors + 8 * half, ToWeights(WidenShorts<half>(factors.scales)));
    });
    Store(out + Layout::kScale, Floats4{factors.scale[0], factors.min[0]});
    if (Decoder::kFormat.has_min) Store(out + Layout::kMins, factors.mins);
  }
}

// Unpacks some columns of `rows` rows into one vector of a panel; further lanes repeat the last
// row. Meanwhile requests as many bytes as it reads, from `ahead`.
template <typename Decoder>
void Unpack(const Matrix& weights, Index first_row, Index rows, Index first_col, Index cols,
            Index& ahead, Words* out) {
  constexpr Index kWords = StripeLayout<Decoder::kFormat>::kWords;
  constexpr Index kStride = RoundUp(kWords + 4, 16);
  const Matrix matrix = weights;  // Stores cannot change a copy.
  Index next = ahead;
  for (Index col = 0; col < cols; col += kStripeCols, out += 2 * kWords) {
    alignas(64) std::uint32_t unpacked[kLanes][kStride];
    const Index count = Min(kStripeCols, cols - col);
    const auto unpack = [&](Index units) KIMI_INLINE_LAMBDA {
      typename Decoder::Prepared prepared[kLanes];
      const auto decoder = [&](Index lane) KIMI_INLINE_LAMBDA {
        return DecoderAt<Decoder>(matrix, first_row + Min(lane, rows - 1),
                                  (first_col + col) / kStripeCols, units, prepared + lane);
      };
      for (Index lane = 0; lane < kLanes; ++lane) decoder(lane).Prepare(prepared[lane]);
      Decoder::Complete(prepared);
      for (Index lane = 0; lane < kLanes; ++lane) {
        Prefetch<Decoder::kStripeBytes, Cache::kSecondLevel>(next);
        next += Decoder::kStripeBytes * units / kStripeUnits;
        UnpackStripe(decoder(lane), unpacked[lane]);
      }
    };
    // The codes that a short stripe lacks meet activations of zero, so they may be anything.
    if (Decoder::kMayBeShort && count < kStripeCols) {
      unpack(count / kUnitCols);
    } else {
      unpack(kStripeUnits);
    }
    TransposeRows(unpacked, kStride, kWords, out, kPanelCols);
  }
  ahead = next;
}

template <CodeFormat kFormat, bool kScaled>
void MultiplyPanels(const Product& product, decltype(Unpack<Q8_0Decoder>)* unpack) {
  using Codes = CodesFor<kFormat.form>;
  static_assert(kLargeBlock.stripes * kLargeBlock.panels * sizeof(PanelStripe<kFormat>) <=
                kProductScratchBytes);
  auto* scratch = static_cast<PanelStripe<kFormat>*>(product.scratch);
  const Matrix& weights = product.weights;
  const Index count = product.inputs.count;
  const Block block = count < kManyInputs ? kSmallBlock : kLargeBlock;
  const RowStream stream(product);
  std::memset(product.tile, 0, BytesOf<float>(count * kTileCols));

  for (Index first = 0; first < product.rows; first += block.panels * kPanelCols) {
    const Index rows = Min(block.panels * kPanelCols, product.rows - first);
    const Index panels = CeilDiv(rows, kPanelCols);
    Index ahead = stream.Start(first + rows);
    for (Index col = 0; col < weights.cols; col += block.stripes * kStripeCols) {
      const Index cols = Min(block.stripes * kStripeCols, weights.cols - col);
      for (Index vector = 0; vector < 2 * panels; ++vector) {
        const Index row = Min(vector * kLanes, rows - 1);
        unpack(weights, product.first_row + first + row, rows - row, col, cols, ahead,
               &scratch[vector / 2 * block.stripes][0][vector % 2]);
      }
      ForEachTile<kIntTileRows>(count, [&](Index at, auto tile_inputs) KIMI_INLINE_LAMBDA {
        constexpr int kInputs = decltype(tile_inputs)::value;
        const Codes* inputs[kInputs];
        for (int i = 0; i < kInputs; ++i) {
          inputs[i] = product.inputs.Row<Codes>(at + i) + col / kStripeCols;
        }
        for (Index panel = 0; panel < panels; ++panel) {
          Int8Tile<kFormat, kScaled, kInputs>::Multiply(
              scratch + panel * block.stripes, CeilDiv(cols, kStripeCols), inputs,
              product.tile + at * kTileCols + first + panel * kPanelCols);
        }
      });
    }
  }
}

}  // namespace

void MultiplyInt8Panels(const Product& product) {
  IntegerDecoders::Visit(product.weights, [&]<typename Decoder>(std::type_identity<Decoder>) {
    MultiplyPanels<Decoder::kFormat, kScalesCodes<Decoder>>(product, Unpack<Decoder>);
  });
}

}  // namespace kimi::cpu::KIMI_ISA
