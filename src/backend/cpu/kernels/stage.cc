// Rounds activations to int8: x = scale * code, with scale = max|x| / 127 for every 32 values.
// Numerics: codes round to the nearest, ties to even. A NaN or infinity spoils its unit's scale, so
//           that it reaches the product instead of being rounded away.
#include "backend/cpu/kernels/entry_points.h"
#include "backend/cpu/kernels/simd.h"

namespace kimi::cpu::KIMI_ISA {
namespace {

// The sums of the codes at positions 0 and 1, and 2 and 3, modulo 4.
struct CodeSums {
  std::int32_t front = 0;
  std::int32_t back = 0;
};

KIMI_INLINE CodeSums SumsOf(Ints8 v) {
  const auto four =
      __builtin_shufflevector(v, v, 0, 1, 2, 3) + __builtin_shufflevector(v, v, 4, 5, 6, 7);
  return {four[0] + four[1], four[2] + four[3]};
}

template <int kCols>
KIMI_INLINE void SetGroup(GroupTerms<kCols>& terms, Index group, float scale, CodeSums sums) {
  terms.scale[group] = scale;
  terms.sum[group] = scale * static_cast<float>(sums.front + sums.back);
  terms.code_sum[group] = PackCodeSum(-sums.front, -sums.back);
}

KIMI_INLINE void SetUnit(Int8Stripe& stripe, Index unit, float scale, CodeSums a, CodeSums b) {
  SetGroup(stripe.by16, 2 * unit, scale, a);
  SetGroup(stripe.by16, 2 * unit + 1, scale, b);
  SetGroup(stripe.by32, unit, scale, {a.front + b.front, a.back + b.back});
}

KIMI_INLINE void QuantizeUnit(const float* x, Int8Stripe& stripe, Index unit) {
  // Compared as integers, magnitudes keep their order and NaN is the largest.
  Ints8 magnitudes{};
  Unroll<4>([&](Index i) KIMI_INLINE_LAMBDA {
    magnitudes = Max(magnitudes, Load<Ints8>(x + 8 * i) & 0x7FFFFFFF);
  });
  const auto largest =
      As<float>(Reduce(magnitudes, [](auto a, auto b) KIMI_INLINE_LAMBDA { return Max(a, b); }));

  Ints8 codes[4] = {};
  if (largest > 1e-36F && largest <= __FLT_MAX__) {
    const float inverse = 127 / largest;
    Unroll<4>([&](Index i) KIMI_INLINE_LAMBDA {
      codes[i] = RoundToInts(Load<Floats8>(x + 8 * i) * inverse);
    });
  }
  StoreAsBytes(stripe.codes + unit * kUnitCols, codes);
  SetUnit(stripe, unit, largest / 127, SumsOf(codes[0] + codes[1]), SumsOf(codes[2] + codes[3]));
}

}  // namespace

void Stage(Form form, const float* x, Index first_col, Index count, Index cols, void* row) {
  if (form == Form::kFloat) {
    std::memcpy(static_cast<float*>(row) + first_col, x, BytesOf<float>(count));
    return;
  }
  auto* stripes = static_cast<Int8Stripe*>(row);
  const Index end = first_col + count;
  for (Index col = first_col; col < end; col += kUnitCols) {
    QuantizeUnit(x + (col - first_col), stripes[col / kStripeCols], col % kStripeCols / kUnitCols);
  }
  for (Index col = end; end == cols && col % kStripeCols != 0; col += kUnitCols) {
    SetUnit(stripes[col / kStripeCols], col % kStripeCols / kUnitCols, 0, {}, {});
  }
}

}  // namespace kimi::cpu::KIMI_ISA
