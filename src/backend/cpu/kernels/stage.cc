// Rounds rows of activations to the forms of forms.h.
// Numerics: int8 codes round to the nearest, ties to even, with scale = max|x| / 127. A NaN or
//           infinity spoils its scale, so that it reaches the product instead of being rounded
//           away.
#include "backend/cpu/kernels/arithmetic.h"
#include "backend/cpu/kernels/entry_points.h"

namespace kimi::cpu::KIMI_ISA {
namespace {

// The sums of the codes at positions 0 and 1, and 2 and 3, modulo 4.
struct CodeSums {
  std::int32_t front;
  std::int32_t back;

  KIMI_INLINE explicit CodeSums(Ints8 v) {
    const auto four =
        __builtin_shufflevector(v, v, 0, 1, 2, 3) + __builtin_shufflevector(v, v, 4, 5, 6, 7);
    front = four[0] + four[1];
    back = four[2] + four[3];
  }
  KIMI_INLINE std::int32_t Total() const { return front + back; }
  KIMI_INLINE std::int32_t Start(int zero) const { return PackStart(-zero * front, -zero * back); }
};

template <Index kCols>
KIMI_INLINE float LargestMagnitude(const float* x) {
  // Compared as integers, magnitudes keep their order and NaN is the largest.
  Ints8 magnitudes{};
  Unroll<kCols / 8>([&](Index i) KIMI_INLINE_LAMBDA {
    magnitudes = Max(magnitudes, Load<Ints8>(x + 8 * i) & 0x7FFFFFFF);
  });
  return As<float>(Reduce(magnitudes, [](auto a, auto b) KIMI_INLINE_LAMBDA { return Max(a, b); }));
}

KIMI_INLINE void RoundUnit(const float* x, float largest, Ints8 (&codes)[4], std::int8_t* out) {
  const bool usable = largest > 1e-36F && largest <= __FLT_MAX__;
  Unroll<4>([&](Index i) KIMI_INLINE_LAMBDA {
    codes[i] = usable ? RoundToInts(Load<Floats8>(x + 8 * i) * (127 / largest)) : Ints8{};
  });
  StoreAsBytes(out, codes);
}

KIMI_INLINE void Round(const float* x, UnitCodes& out) {
  for (Index unit = 0; unit < 8; ++unit, x += kUnitCols) {
    const float largest = LargestMagnitude<kUnitCols>(x);
    Ints8 codes[4];
    RoundUnit(x, largest, codes, out.codes + unit * kUnitCols);
    const CodeSums sums(codes[0] + codes[1] + codes[2] + codes[3]);
    out.scales[unit] = largest / 127;
    out.sums[unit] = out.scales[unit] * static_cast<float>(sums.Total());
    out.starts[unit] = sums.Start(UnitCodes::kZero);
  }
}

KIMI_INLINE void Round(const float* x, StripeCodes& out) {
  const float largest = LargestMagnitude<kStripeCols>(x);
  out.scale = largest / 127;
  out.total = 0;
  for (Index unit = 0; unit < 8; ++unit, x += kUnitCols) {
    Ints8 codes[4];
    RoundUnit(x, largest, codes, out.codes + unit * kUnitCols);
    const CodeSums halves[2] = {CodeSums(codes[0] + codes[1]), CodeSums(codes[2] + codes[3])};
    out.sums[unit] = static_cast<std::int16_t>(halves[0].Total() + halves[1].Total());
    out.total += out.sums[unit];
    Unroll<2>([&](Index half) KIMI_INLINE_LAMBDA {
      out.sums[8 + 2 * unit + half] = static_cast<std::int16_t>(halves[half].Total());
      out.value_sums[2 * unit + half] = out.scale * static_cast<float>(halves[half].Total());
      out.starts[2 * unit + half] = halves[half].Start(StripeCodes::kZero);
    });
  }
}

template <typename Codes>
void StageInt8(const float* x, Index cols, void* row) {
  for (Index col = 0; col < cols; col += kStripeCols) {
    const float* values = x + col;
    // A short stripe is filled up with zeros, and the first may lie where its codes go.
    float copy[kStripeCols];
    if (const Index count = Min(kStripeCols, cols - col); count < kStripeCols || col == 0) {
      std::memcpy(copy, values, BytesOf<float>(count));
      std::memset(copy + count, 0, BytesOf<float>(kStripeCols - count));
      values = copy;
    }
    Round(values, static_cast<Codes*>(row)[col / kStripeCols]);
  }
}

void StageInt16(const float* x, Index cols, char* row) {
  for (Index col = 0; col < cols; col += kInt16Cols, row += kInt16BlockBytes) {
    const Index count = Min(kInt16Cols, cols - col);
    const float scale = Int16Arithmetic::Pack(x + col, count, row);
    Store(row + 2 * RoundUp(count, kUnitCols), scale);
  }
}

}  // namespace

void Stage(Form form, const float* x, Index cols, void* row) {
  switch (form) {
    case Form::kInt8Units:
      return StageInt8<UnitCodes>(x, cols, row);
    case Form::kInt8Stripes:
      return StageInt8<StripeCodes>(x, cols, row);
    case Form::kInt16:
      return StageInt16(x, cols, static_cast<char*>(row));
    default:
      if (row != x) std::memcpy(row, x, BytesOf<float>(cols));
  }
}

}  // namespace kimi::cpu::KIMI_ISA
