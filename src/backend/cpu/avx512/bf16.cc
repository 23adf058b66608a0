// BF16 and FP8 weights times BF16 inputs, on processors with AVX-512 BF16 and VBMI. All else is the
// plain AVX-512 kernels.
// Layout:   a word is a pair of columns, so BF16 weights are used as stored. FP8 is widened to
//           BF16, exactly.
// Work:     a few inputs meet one stream of weights, as in float_direct.cc, but in half the bytes,
//           so that they stay in the first-level cache. More take the tiles of dot_product.h.
// Numerics: inputs are rounded to the nearest BF16; products are summed in float32. The
//           instruction takes subnormal BF16 values as zero.
// Limits:   rows of a multiple of 32 columns; with FP8, of 128, and only a few inputs.
#include <array>

#include "backend/cpu/avx512/bf16_arithmetic.h"
#include "backend/cpu/kernels/decoders/floats.h"
#include "backend/cpu/kernels/dot_product.h"
#include "backend/cpu/kernels/entry_points.h"

namespace kimi::cpu::avx512 {
namespace {

constexpr int kMostDirectInputs = MostDirectInputs(Form::kFloat);

// The low and high bytes of each E4M3 magnitude as a BF16, divided by kE4m3InF16 as Scale()
// expects.
alignas(64) constexpr auto kFp8Bytes = [] {
  std::array<std::uint8_t, 256> bytes{};
  for (int code = 0; code < 128; ++code) {
    const int units = code < 8 ? 2 * code : (8 + code % 8) << code / 8;
    const float value = static_cast<float>(units) * 0x1p-10F / kE4m3InF16;
    const std::uint32_t bits =
        code == 127 ? 0x7FC0 : __builtin_bit_cast(std::uint32_t, value) >> 16;
    bytes[code] = bits & 255;
    bytes[128 + code] = bits >> 8;
  }
  return bytes;
}();

// Calls body(column of the span, pairs) for each vector of a span's weights.
template <typename Body>
KIMI_INLINE void ForEachVector(const Bf16Decoder& decoder, const Body& body) {
#pragma GCC unroll 4
  for (Index col = 0; col < decoder.cols; col += kUnitCols) {
    body(col, Load<Words>(decoder.data + 2 * col));
  }
}

template <typename Body>
KIMI_INLINE void ForEachVector(const Fp8Decoder& decoder, const Body& body) {
  const auto* table = reinterpret_cast<const __m512i*>(&kFp8Bytes);
  Unroll<kSpanCols / 64>([&](Index i) KIMI_INLINE_LAMBDA {
    // Interleaving works within chunks, so each gets eight codes of either vector.
    const __m512i codes = _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7),
                                                   Load<__m512i>(decoder.data + 64 * i));
    const __m512i low = _mm512_permutex2var_epi8(table[0], codes, table[1]);
    const __m512i high =
        _mm512_permutex2var_epi8(table[2], codes, table[3]) | (codes & As<__m512i>(0x80 - Bytes{}));
    body(64 * i, As<Words>(_mm512_unpacklo_epi8(low, high)));
    body(64 * i + 32, As<Words>(_mm512_unpackhi_epi8(low, high)));
  });
}

template <typename Decoder, int kInputs>
__attribute__((noinline)) void MultiplyRows(const Product& product) {
  const std::uint16_t* x[kInputs];
  for (int i = 0; i < kInputs; ++i) x[i] = product.inputs.Row<std::uint16_t>(i);
  const RowStream stream(product);
  for (Index row = 0; row < product.rows; ++row) {
    Floats sums[kInputs] = {};
    const auto add_span = [&](const Decoder& decoder) KIMI_INLINE_LAMBDA {
      Floats parts[kInputs] = {};
      ForEachVector(decoder, [&](Index col, Words weights) KIMI_INLINE_LAMBDA {
        Unroll<kInputs>([&](int i) KIMI_INLINE_LAMBDA {
          const auto pairs = Load<Words>(x[i] + decoder.span * kSpanCols + col);
          parts[i] = Bf16Arithmetic::Add(parts[i], weights, pairs);
        });
      });
      Unroll<kInputs>([&](int i) KIMI_INLINE_LAMBDA { sums[i] += parts[i] * decoder.Scale(); });
    };
    ForEachSpan<Decoder>(product.weights, product.first_row + row, 0, product.weights.cols,
                         stream.Lead(row), add_span);
    Unroll<kInputs>([&](int i)
                        KIMI_INLINE_LAMBDA { product.tile[i * kTileCols + row] = Sum(sums[i]); });
  }
}

Form FastFormWithBf16(const Matrix& weights, Index inputs) {
  const bool fits = Fp8Decoder::Accepts(weights)
                        ? weights.cols % kSpanCols == 0 && inputs <= kMostDirectInputs
                        : Bf16Decoder::Accepts(weights) && weights.cols % kUnitCols == 0;
  return fits ? Form::kBf16 : FastForm(weights, inputs);
}

void StageWithBf16(Form form, const float* x, Index cols, void* row) {
  if (form != Form::kBf16) return Stage(form, x, cols, row);
  Bf16Arithmetic::Pack(x, cols, row);
}

void MultiplyWithBf16(const Product& product) {
  if (product.inputs.form != Form::kBf16) return Multiply(product);
  if (product.inputs.count <= kMostDirectInputs) {
    return WithConstant<kMostDirectInputs>(product.inputs.count, [&](auto inputs) {
      constexpr int kInputs = decltype(inputs)::value;
      Fp8Decoder::Accepts(product.weights) ? MultiplyRows<Fp8Decoder, kInputs>(product)
                                           : MultiplyRows<Bf16Decoder, kInputs>(product);
    });
  }
  MultiplyDots<Bf16Arithmetic>(
      product, product.weights.cols,
      [&](Index row, Index col, Index count, float* buffer) {
        const std::uint8_t* stored = product.weights.Row(row) + 2 * col;
        if (product.inputs.count < kManyInputs) return DotOperand{stored};
        // A copy is aligned, and its rows do not fall into the same cache sets.
        return DotOperand{std::memcpy(buffer, stored, 2 * count)};
      },
      [&](Index i, Index col, Index /*count*/) {
        return DotOperand{product.inputs.Row<std::uint16_t>(i) + col};
      });
}

}  // namespace

extern const VisionKernels kBf16Vision;
extern const Kernels kBf16Kernels;
constinit const Kernels kBf16Kernels = [] {
  Kernels kernels = kEntryPoints;
  kernels.fast_form = FastFormWithBf16;
  kernels.stage = StageWithBf16;
  kernels.multiply = MultiplyWithBf16;
  kernels.fast_vision = &kBf16Vision;
  return kernels;
}();

}  // namespace kimi::cpu::avx512
