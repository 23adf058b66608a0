// A vision tower's products, each with what follows it: the residual, a GELU, or the rotation.
// Layout:   a staged panel is one Panel for each block of kVisionBlockCols columns.
// Work:     a strip of weights is copied or decoded into the first-level cache, and meets a group
//           of panels while the next is requested. Inputs and sums stay in the second-level cache.
// Numerics: a block's sum is that of the arithmetic; blocks are added in float32.
// Reference: ReferenceBackend::BeginVision.
#pragma once

#include "backend/cpu/kernels/arena.h"
#include "backend/cpu/kernels/vision_panels.h"

namespace kimi::cpu::KIMI_ISA {

KIMI_INLINE Floats TanhGelu(Floats x) {
  return x * Sigmoid(x * (x * x * 0.0713548163F + 1.59576912F));
}

// By formula 7.1.26 of Abramowitz and Stegun, which has erf to 1.5e-7.
KIMI_INLINE Floats ErfGelu(Floats x) {
  const Floats t = 1.0F / (1.0F + Abs(x) * (0.3275911F * 0.707106781F));
  Floats series = (t * 1.061405429F - 1.453152027F) * t + 1.421413741F;
  series = ((series * t - 0.284496736F) * t + 0.254829592F) * t;
  const Floats tail = 0.5F * series * Exp(-0.5F * x * x);
  return x * (x < 0.0F ? tail : 1.0F - tail);
}

// `Kept` is the format of the heads.
template <typename Arithmetic, typename Kept>
class VisionProducts {
 public:
  static void Stage(const float* x, RowRange rows, const StagedRows& out, void* scratch) {
    const PanelRange panels(rows);
    for (Index panel = 0; panel < panels.size(); ++panel) {
      const Index start = panels.Start(panel);
      const RowRange lanes = panels.Lanes(panel);
      for (Index col = 0; col < out.cols; col += kVisionBlockCols) {
        const auto row = [&](Index lane) {
          return x + (start + Max(lane, lanes.first) - rows.first) * out.cols + col;
        };
        Block(out, start, col)
            .Fill(lanes.first + lanes.count, Min(kVisionBlockCols, out.cols - col), row,
                  static_cast<float*>(scratch));
      }
    }
  }

  static void Project(const VisionProduct& product, float* out, bool accumulate) {
    const Index stride = product.affine.weight.rows;
    ForEachPanel(product, [&](const float* sums, Index start, RowRange lanes) {
      WriteLanes(sums, product.outputs.count, lanes,
                 out + (start + lanes.first) * stride + product.outputs.first, stride, accumulate);
    });
  }

  static void Activate(const VisionProduct& product, Gelu gelu, const StagedRows& out) {
    const Index count = product.outputs.count;
    ForEachPanel(product, [&](float* sums, Index start, RowRange /*lanes*/) {
      for (float* at = sums; at < sums + count * kPanelCols; at += kLanes) {
        Store(at, gelu == Gelu::kTanh ? TanhGelu(Load<Floats>(at)) : ErfGelu(Load<Floats>(at)));
      }
      PackPanel<Arithmetic>(sums, count, Block(out, start, product.outputs.first).data);
    });
  }

  static void StoreHeads(const VisionProduct& product, Index patch, const KeptHeads& out) {
    const Index dim = out.head_dim;
    ForEachPanel(product, [&](float* sums, Index start, RowRange lanes) {
      for (Index at = 0; at < product.outputs.count; at += dim) {
        const Index head = (product.outputs.first + at) / dim;
        const auto store = head / out.heads == Layout::kValues ? StoreValues : StoreRotated;
        store(sums + at * kPanelCols, head, patch + start, lanes, out);
      }
    });
  }

 private:
  using Layout = HeadLayout<Kept>;
  static constexpr Index kBlockSize = Panel<Arithmetic>::Size(kVisionBlockCols);
  static constexpr Index kSumsSize = kVisionBlockCols * kPanelCols;
  static constexpr Index kStripRows = Index{4} * kPanelTileRows;
  // An odd number of cache lines, so that rows do not fall into the same cache sets.
  static constexpr Index kWeightStride = kVisionBlockCols / Arithmetic::kPerWord + 16;

  // One block of a few rows of weights, as the arithmetic takes them.
  struct Strip {
    float* words;  // [rows][kWeightStride]
    Index rows;
    Index cols;
    float scales[kStripRows];
  };

  // What the tiles of one strip and one panel request: each a row of the next strip, and a share of
  // the panel's next block.
  struct Upcoming {
    Index weights;
    Index row_bytes;
    Index block_bytes;
    Index inputs;
  };
  static constexpr Index kInputShare = BytesOf<float>(kPanelCols) / Arithmetic::kPerWord;

  static Index BlockOffset(const StagedRows& staged, Index start, Index col) {
    const Index words =
        PackedWords<Arithmetic>(staged.cols) + CeilDiv(staged.cols, kVisionBlockCols);
    return start * words + col / kVisionBlockCols * kBlockSize;
  }

  static Panel<Arithmetic> Block(const StagedRows& staged, Index start, Index col) {
    return {static_cast<float*>(staged.data) + BlockOffset(staged, start, col)};
  }

  // Calls finish(panel of outputs, its first row, its lanes) for each panel.
  template <typename Finish>
  static void ForEachPanel(const VisionProduct& product, const Finish& finish) {
    const PanelRange panels(product.rows);
    Arena arena(product.scratch, kVisionScratchBytes);
    Strip strip{arena.Take(kStripRows * kWeightStride)};
    float* sums = arena.Take(panels.size() * kSumsSize);
    StartWithBias(product, panels.size(), sums);
    Multiply(product, strip, sums);
    for (Index panel = 0; panel < panels.size(); ++panel) {
      finish(sums + panel * kSumsSize, panels.Start(panel), panels.Lanes(panel));
    }
  }

  static void Multiply(const VisionProduct& product, Strip& strip, float* sums) {
    const Matrix& matrix = product.affine.weight;
    const RowRange outputs = product.outputs;
    const PanelRange panels(product.rows);
    for (Index col = 0; col < matrix.cols; col += kVisionBlockCols) {
      strip.cols = Min(kVisionBlockCols, matrix.cols - col);
      for (Index first = 0; first < outputs.count; first += kStripRows) {
        strip.rows = Min(kStripRows, outputs.count - first);
        for (Index i = 0; i < strip.rows; ++i) {
          strip.scales[i] = PackWeights(matrix, outputs.first + first + i, col, strip.cols,
                                        strip.words + i * kWeightStride);
        }

        const Upcoming next = After(product, first, col);
        const Index tiles = strip.rows / kPanelTileRows;
        for (Index i = panels.size() * tiles; i < kStripRows; ++i) {  // Few panels leave some.
          for (Index at = 0; at < next.block_bytes; at += 64) {
            Prefetch<64, Cache::kSecondLevel>(next.weights + i * next.row_bytes + at);
          }
        }
        for (Index panel = 0; panel < panels.size(); ++panel) {
          Upcoming share = next;
          share.weights += panel * tiles % kStripRows * next.row_bytes;
          share.inputs += BytesOf<float>(BlockOffset(product.inputs, panel * kPanelCols, 0));
          AddStrip(strip, Block(product.inputs, panels.Start(panel), col),
                   sums + panel * kSumsSize + first * kPanelCols, share);
        }
      }
    }
  }

  // For the first panel. The last block of inputs is followed by the next group's first.
  KIMI_INLINE static Upcoming After(const VisionProduct& product, Index first, Index col) {
    const Matrix& matrix = product.affine.weight;
    const PanelRange panels(product.rows);
    const Index block_bytes = matrix.row_bytes * kVisionBlockCols / matrix.cols;
    const Index next_col = col + kVisionBlockCols < matrix.cols ? col + kVisionBlockCols : 0;
    const bool wraps = first + kStripRows >= product.outputs.count;
    const Index row = product.outputs.first + (wraps ? 0 : first + kStripRows);
    const Index start = panels.Start(next_col == 0 ? panels.size() : 0);
    return {AddressOf(matrix.Row(row)) + (wraps ? next_col : col) / kVisionBlockCols * block_bytes,
            matrix.row_bytes, block_bytes + 64,
            AddressOf(product.inputs.data) +
                BytesOf<float>(BlockOffset(product.inputs, start, next_col)) + first * kInputShare};
  }

  __attribute__((noinline)) static void AddStrip(const Strip& strip, Panel<Arithmetic> inputs,
                                                 float* sums, Upcoming upcoming) {
    const auto request = [&](Index tile, Index k) KIMI_INLINE_LAMBDA {
      // The part of `bytes` that goes with the steps so far.
      const auto part = [&](Index bytes) KIMI_INLINE_LAMBDA {
        return k * bytes >> __builtin_ctz(kVisionBlockCols / Arithmetic::kPerWord);
      };
      constexpr Index kTileShare = kPanelTileRows * kInputShare;
      Prefetch<64, Cache::kSecondLevel>(upcoming.weights + tile * upcoming.row_bytes +
                                        part(upcoming.block_bytes));
      Prefetch<64, Cache::kSecondLevel>(upcoming.inputs + tile * kTileShare + part(kTileShare));
    };
    MultiplyFixedPanel<Arithmetic>({.rows = strip.rows,
                                    .depth = CeilDiv(strip.cols, Arithmetic::kPerWord),
                                    .a = strip.words,
                                    .a_stride = kWeightStride,
                                    .a_step = 1,
                                    .b = inputs.words(),
                                    .b_stride = kPanelCols,
                                    .c = sums,
                                    .c_stride = kPanelCols,
                                    .c_scales = KeepAll(),
                                    .a_scales = strip.scales,
                                    .b_scales = inputs.scales()},
                                   request);
  }

  static void StartWithBias(const VisionProduct& product, Index panels, float* sums) {
    // Decoding begins at a stripe.
    const Index skipped = product.outputs.first % kStripeCols;
    float bias[kStripeCols + kVisionBlockCols] = {};
    if (!product.affine.bias.empty()) {
      DecodeFloats(product.affine.bias, 0, product.outputs.first - skipped,
                   skipped + product.outputs.count, bias);
    }
    for (Index panel = 0; panel < panels; ++panel, sums += kSumsSize) {
      for (Index i = 0; i < product.outputs.count; ++i) {
        Store(sums + i * kPanelCols, Splat(bias[skipped + i]));
        Store(sums + i * kPanelCols + kLanes, Splat(bias[skipped + i]));
      }
    }
  }

  // These return the weights' scale.
  KIMI_INLINE static float PackWeights(const Matrix& matrix, Index row, Index col, Index count,
                                       float* out) requires(Arithmetic::kPerWord == 1) {
    DecodeFloats(matrix, row, col, count, out);
    return 1;
  }

  KIMI_INLINE static float PackWeights(const Matrix& matrix, Index row, Index col, Index count,
                                       float* out) requires(Arithmetic::kPerWord == 2) {
    alignas(64) float values[kVisionBlockCols];
    const bool bf16 = matrix.encoding == Encoding::kBf16;
    if (count % kUnitCols != 0 || (!bf16 && matrix.encoding != Encoding::kF16)) {
      DecodeFloats(matrix, row, col, count, values);
      return Arithmetic::Pack(values, count, out);
    }

    // The published weights. A call for so few would cost as much as the work.
    const std::uint8_t* stored = matrix.Row(row) + 2 * col;
    for (Index at = 0; at < count; at += kPanelCols, stored += kVectorBytes) {
      auto bits = Load<Halves>(stored);
      if constexpr (kIsScaled<Arithmetic>) {
        Store(values + at, bf16 ? FloatPair{LoadBf16(stored), LoadBf16(stored + kVectorBytes / 2)}
                                : F16ToPair(bits));
      } else {
        if (!bf16) {
          const FloatPair pair = F16ToPair(bits);
          bits = Arithmetic::Round(pair.first, pair.second);
        }
        Store(out + at / 2, bits);
      }
    }
    return kIsScaled<Arithmetic> ? Arithmetic::Pack(values, count, out) : 1;
  }

  // In these two, `head` counts through all parts, and `patch` begins a panel.
  static void StoreRotated(float* values, Index head, Index patch, RowRange lanes,
                           const KeptHeads& kept) {
    const Index dim = kept.head_dim;
    const float* turns = kept.turns + patch / kBandRows * kBandRows * dim + patch % kBandRows;
    for (Index i = 0; i < dim; i += 2) {
      Unroll<2>([&](Index v) KIMI_INLINE_LAMBDA {
        float* pair = values + i * kPanelCols + v * kLanes;
        const auto a = Load<Floats>(pair);
        const auto b = Load<Floats>(pair + kPanelCols);
        const auto cosine = Load<Floats>(turns + i * kBandRows + v * kLanes);
        const auto sine = Load<Floats>(turns + (i + 1) * kBandRows + v * kLanes);
        Store(pair, a * cosine - b * sine);
        Store(pair + kPanelCols, a * sine + b * cosine);
      });
    }

    const Layout layout(kept);
    float* out = layout.At(0, head, patch);
    if (lanes.count == kPanelCols) return PackPanel<Kept>(values, dim, out);
    alignas(64) float packed[Panel<Kept>::Size(kMostVisionHeadDim)];
    PackPanel<Kept>(values, dim, packed);
    for (Index at = lanes.first; at < (layout.words() + 1) * kPanelCols; at += kPanelCols) {
      std::memcpy(out + at, packed + at, BytesOf<float>(lanes.count));
    }
  }

  static void StoreValues(float* values, Index head, Index patch, RowRange lanes,
                          const KeptHeads& kept) {
    float* tile = Layout(kept).At(0, head, patch / kKeyTile * kKeyTile);
    const Index first = patch % kKeyTile + lanes.first;
    float scales[kPanelCols];
    const Floats front = ScaleLanes<Kept>(values, kept.head_dim, scales);
    const Floats back = ScaleLanes<Kept>(values + kLanes, kept.head_dim, scales + kLanes);
    std::memcpy(tile + first, scales + lanes.first, BytesOf<float>(lanes.count));

    constexpr Index kBytes = Layout::kValueBytes;
    auto* out = reinterpret_cast<char*>(tile + kKeyTile) + first * kBytes;
    for (Index i = 0; i < kept.head_dim; ++i, values += kPanelCols, out += kKeyTile * kBytes) {
      if constexpr (Kept::kPerWord == 2) {
        Store(values,
              RoundTo<Kept>(Load<Floats>(values) * front, Load<Floats>(values + kLanes) * back));
      }
      std::memcpy(out, reinterpret_cast<char*>(values) + lanes.first * kBytes,
                  lanes.count * kBytes);
    }
  }
};

}  // namespace kimi::cpu::KIMI_ISA
