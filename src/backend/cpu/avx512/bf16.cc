// BF16 weights times BF16 inputs, on processors with AVX-512 BF16. All else is the plain AVX-512
// kernels.
// Layout:   a word is a pair of columns, so the tiles of dot_product.h take the weights as stored.
// Numerics: inputs are rounded to the nearest BF16; products are summed in float32. The
//           instruction takes subnormal values as zero.
// Limits:   rows of a multiple of 32 columns. A few inputs stay in float32, as memory is the limit.
#include "backend/cpu/kernels/dot_product.h"
#include "backend/cpu/kernels/entry_points.h"

namespace kimi::cpu::avx512 {
namespace {

struct Bf16Arithmetic {
  static constexpr Index kPerWord = 2;
  using Sums = Floats;

  KIMI_INLINE static Floats Add(Floats sums, Words a, Words b) {
    return _mm512_dpbf16_ps(sums, As<__m512bh>(a), As<__m512bh>(b));
  }
};

Form FastFormWithBf16(const Matrix& weights, Index inputs) {
  const bool fits = weights.encoding == Encoding::kBf16 && weights.cols % kUnitCols == 0;
  return fits && inputs > MostDirectInputs(Form::kFloat) ? Form::kBf16 : FastForm(weights, inputs);
}

void StageWithBf16(Form form, const float* x, Index cols, void* row) {
  if (form != Form::kBf16) return Stage(form, x, cols, row);
  ForEachUnit(x, cols, [&](Index col, const float* values) KIMI_INLINE_LAMBDA {
    Store(static_cast<std::uint16_t*>(row) + col,
          _mm512_cvtne2ps_pbh(Load<__m512>(values + kLanes), Load<__m512>(values)));
  });
}

void MultiplyWithBf16(const Product& product) {
  if (product.inputs.form != Form::kBf16) return Multiply(product);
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

extern const Kernels kBf16Kernels;
constinit const Kernels kBf16Kernels = [] {
  Kernels kernels = kEntryPoints;
  kernels.fast_form = FastFormWithBf16;
  kernels.stage = StageWithBf16;
  kernels.multiply = MultiplyWithBf16;
  return kernels;
}();

}  // namespace kimi::cpu::avx512
