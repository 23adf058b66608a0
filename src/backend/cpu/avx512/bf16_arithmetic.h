// One more arithmetic for kernels/arithmetic.h, for files that are compiled with AVX-512 BF16.
#pragma once

#include "backend/cpu/kernels/arithmetic.h"

namespace kimi::cpu::avx512 {

struct Bf16Arithmetic {
  static constexpr Index kPerWord = 2;
  using Sums = Floats;

  KIMI_INLINE static Floats Add(Floats sums, Words a, Words b) {
    return _mm512_dpbf16_ps(sums, As<__m512bh>(a), As<__m512bh>(b));
  }

  KIMI_INLINE static Halves Round(Floats front, Floats back) {
    return As<Halves>(_mm512_cvtne2ps_pbh(back, front));
  }

  KIMI_INLINE static float Pack(const float* x, Index count, void* out) {
    ForEachUnit(x, count, [&](Index col, const float* values) KIMI_INLINE_LAMBDA {
      Store(static_cast<std::uint16_t*>(out) + col,
            Round(Load<Floats>(values), Load<Floats>(values + kLanes)));
    });
    return 1;
  }
};

}  // namespace kimi::cpu::avx512
