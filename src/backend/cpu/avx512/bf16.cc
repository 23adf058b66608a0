// BF16 weights times BF16 inputs, on processors with AVX-512 BF16. All else is the plain AVX-512
// kernels.
// Layout:   a 32-bit word is a pair of columns, so the tiled product of float_tile.h applies as it
// is. Numerics: inputs are rounded to the nearest BF16; products are summed in float32. The
// instruction
//           takes subnormal values as zero.
// Limits:   rows of a multiple of 32 columns; others keep float inputs.
#include "backend/cpu/kernels/entry_points.h"
#include "backend/cpu/kernels/float_tile.h"

namespace kimi::cpu::avx512 {
namespace {

struct Bf16Mac {
  KIMI_INLINE static Floats Add(Floats sum, Floats a, Floats b) {
    return _mm512_dpbf16_ps(sum, As<__m512bh>(a), As<__m512bh>(b));
  }
};

Form FastFormWithBf16(const Matrix& weights) {
  const bool fits = weights.encoding == Encoding::kBf16 && weights.cols % kUnitCols == 0;
  return fits ? Form::kBf16 : FastForm(weights);
}

void StageWithBf16(Form form, const float* x, Index first_col, Index count, Index cols, void* row) {
  if (form != Form::kBf16) return Stage(form, x, first_col, count, cols, row);
  for (Index i = 0; i < count; i += kUnitCols) {
    Store(static_cast<std::uint16_t*>(row) + first_col + i,
          _mm512_cvtne2ps_pbh(Load<__m512>(x + i + kLanes), Load<__m512>(x + i)));
  }
}

template <int kInputs>
void MultiplyRows(const Product& product) {
  const std::uint8_t* x[kInputs];
  for (int i = 0; i < kInputs; ++i) x[i] = product.inputs.Row<std::uint8_t>(i);
  const Index row_bytes = product.weights.row_bytes;

  for (Index row = 0; row < product.rows; ++row) {
    const std::uint8_t* weights = product.weights.Row(product.first_row + row);
    Floats sums[kInputs][2] = {};  // Two chains hide the instruction's latency.
    const auto add = [&](Index offset, auto chain) KIMI_INLINE_LAMBDA {
      Prefetch<kVectorBytes, 3>(weights, offset + kPrefetchBytes);
      const auto pairs = Load<Floats>(weights + offset);
      Unroll<kInputs>([&](auto i) KIMI_INLINE_LAMBDA {
        sums[i][chain] = Bf16Mac::Add(sums[i][chain], pairs, Load<Floats>(x[i] + offset));
      });
    };
    for (Index offset = 0; offset < row_bytes; offset += 2 * kVectorBytes) {
      add(offset, std::integral_constant<int, 0>{});
      if (offset + kVectorBytes < row_bytes) {
        add(offset + kVectorBytes, std::integral_constant<int, 1>{});
      }
    }
    Unroll<kInputs>([&](auto i) KIMI_INLINE_LAMBDA {
      product.tile[i * kTileCols + row] = Sum(sums[i][0] + sums[i][1]);
    });
  }
}

void MultiplyWithBf16(const Product& product) {
  if (product.inputs.form != Form::kBf16) return Multiply(product);
  if (product.inputs.count <= kMostDirectFloatInputs) {
    return WithConstant<kMostDirectFloatInputs>(
        product.inputs.count, [&](auto inputs) { MultiplyRows<decltype(inputs)::value>(product); });
  }
  MultiplyWordPanels<Bf16Mac>(product, product.weights.cols / 2,
                              [&](Index row, Index first, Index count, float* out) {
                                const std::uint8_t* words = product.weights.Row(row) + 4 * first;
                                for (Index i = 0; i < count; i += kLanes) {
                                  Prefetch<kVectorBytes, 2>(words, 4 * i + kPrefetchBytes);
                                  Store(out + i, Load<Words>(words + 4 * i));
                                }
                              });
}

}  // namespace

extern const Kernels kBf16Kernels;
constinit const Kernels kBf16Kernels = [] {
  Kernels kernels = kEntryPoints;
  kernels.fast_form = FastFormWithBf16;
  kernels.stage = StageWithBf16;
  kernels.multiply = MultiplyWithBf16;
  return kernels;
}();

}  // namespace kimi::cpu::avx512
