// The ways in which tiled products multiply 32-bit words. Each has:
//
//   kPerWord             the values in a word
//   Sums, Add(s, a, b)   a vector of sums, and one step of each lane
//   Pack(x, count, out)  writes floats as words, with zeros up to a whole unit, and returns the
//                        scale that they are to be multiplied by. `out` may be `x`.
#pragma once

#include "backend/cpu/forms.h"
#include "backend/cpu/kernels/simd.h"

namespace kimi::cpu::KIMI_ISA {

// Calls body(column, values) for each unit of a row. The last is filled up with zeros.
template <typename Body>
KIMI_INLINE void ForEachUnit(const float* x, Index count, const Body& body) {
  const Index whole = count / kUnitCols * kUnitCols;
  for (Index col = 0; col < whole; col += kUnitCols) body(col, x + col);
  if (whole == count) return;
  float last[kUnitCols] = {};
  std::memcpy(last, x + whole, BytesOf<float>(count - whole));
  body(whole, last);
}

struct FloatArithmetic {
  static constexpr Index kPerWord = 1;
  using Sums = Floats;

  KIMI_INLINE static Floats Add(Floats sums, Words a, Words b) {
    return sums + As<Floats>(a) * As<Floats>(b);
  }

  static float Pack(const float* x, Index count, void* out) {
    ForEachUnit(x, count, [&](Index col, const float* values) KIMI_INLINE_LAMBDA {
      Unroll<kUnitCols / kLanes>([&](Index i) KIMI_INLINE_LAMBDA {
        Store(static_cast<float*>(out) + col + i * kLanes, Load<Floats>(values + i * kLanes));
      });
    });
    return 1;
  }
};

// Fixed point. The scale is the power of two that brings a row's Euclidean norm just below 2^15, so
// no dot product of two rows can overflow. The error is 2e-4 of the norm for 512 values, a sixth of
// what rounding to BF16 costs, and most BF16 values stay exact.
struct Int16Arithmetic {
  static constexpr Index kPerWord = 2;
  using Sums = Ints;

  KIMI_INLINE static Ints Add(Ints sums, Words a, Words b) { return DotPairs(sums, a, b); }

  // The scale is NaN if the squares are not finite.
  static float Pack(const float* x, Index count, void* out) {
    constexpr int kVectors = kUnitCols / kLanes;
    Floats squares[kVectors] = {};
    ForEachUnit(x, count, [&](Index /*col*/, const float* values) KIMI_INLINE_LAMBDA {
      Unroll<kVectors>([&](auto i) KIMI_INLINE_LAMBDA {
        const auto v = Load<Floats>(values + i * kLanes);
        squares[i] += v * v;
      });
    });
    Unroll<kVectors - 1>([&](auto i) KIMI_INLINE_LAMBDA { squares[0] += squares[i + 1]; });
    // The margin keeps a lone value from rounding up to 2^15.
    const auto exponent = static_cast<int>(As<std::uint32_t>(Sum(squares[0]) * 1.001F) >> 23);
    const int power = ((exponent - 127) >> 1) - 14;
    const auto inverse = As<float>((127 - power) << 23);

    ForEachUnit(x, count, [&](Index col, const float* values) KIMI_INLINE_LAMBDA {
      Unroll<kVectors / 2>([&](Index i) KIMI_INLINE_LAMBDA {
        const float* pair = values + i * kPanelCols;
        Store(static_cast<std::int16_t*>(out) + col + i * kPanelCols,
              RoundToHalves(Load<Floats>(pair) * inverse, Load<Floats>(pair + kLanes) * inverse));
      });
    });
    return exponent >= 255 ? __builtin_nanf("") : As<float>((127 + power) << 23);
  }
};

template <typename Arithmetic>
inline constexpr bool kIsScaled = std::is_same_v<typename Arithmetic::Sums, Ints>;

// Calls body(arithmetic) with the one that `form` names.
template <typename Body>
KIMI_INLINE void WithArithmetic(Form form, const Body& body) {
  if constexpr (kHasFastPairs) {
    if (form == Form::kInt16) return body(Int16Arithmetic{});
  }
  body(FloatArithmetic{});
}

// The words that Pack() writes.
template <typename Arithmetic>
constexpr Index PackedWords(Index count) {
  return RoundUp(count, kUnitCols) / Arithmetic::kPerWord;
}

}  // namespace kimi::cpu::KIMI_ISA
