// One stripe of x86/q2k_direct.cc on AVX-512. All 16 groups fit one vector, so a stripe takes 8
// instructions for an input where int8_direct.cc takes 14.
#pragma once

#include "backend/cpu/kernels/decoders/k_quants.h"

namespace kimi::cpu::avx512 {

class Q2KStripe {
 public:
  static constexpr int kMostAtOnce = 8;  // Inputs whose sums fit in registers.

  // Lane i has group kGroup[i], and in step k its word i % 4 ^ k. So the first step takes the
  // weights as they are stored.
  struct Input {
    Words codes[4];
    Floats scales;  // Codes stay in their bits of the byte, which these undo.
    Floats value_sums;
  };

  KIMI_INLINE static void Reorder(const StripeCodes& from, Input& to) {
    const auto pick = [&](Index half, Words words) KIMI_INLINE_LAMBDA {
      const std::int8_t* codes = from.codes + 128 * half;
      return As<Words>(_mm512_permutex2var_epi32(Load<__m512i>(codes), As<__m512i>(words),
                                                 Load<__m512i>(codes + 64)));
    };
    Unroll<4>([&](unsigned step) KIMI_INLINE_LAMBDA {
      const Words words = kGroup * 4 + (kPlane ^ step);
      to.codes[step] = kLane < 8 ? pick(0, words) : pick(1, words);
    });
    to.scales = from.scale / ToFloats(As<Ints>(1U << 2 * kPlane));
    to.value_sums = _mm512_permutexvar_ps(As<__m512i>(kGroup), Load<Floats>(from.value_sums));
  }

  template <int kInputs>
  KIMI_INLINE void Add(const std::uint8_t* block, const Input* x, Floats (&sums)[kInputs]) const {
    const Bytes stored = LoadWindows<0>([=](Index) KIMI_INLINE_LAMBDA { return block; });
    const auto both = As<Ints>(ShuffleChunks(stored, As<Bytes>(kGroup | 0x80808000)));
    const Floats scales =
        _mm512_permutexvar_ps(As<__m512i>(both), ToFloats(As<Ints>(kLane))) * HalfAt(block + 80);
    const Floats mins = ToFloats(both >> 4) * HalfAt(block + 82);

    const auto words = Load<Words>(block + 16);
    const Bytes codes[4] = {Codes<0>(words), Codes<1>(words), Codes<2>(words), Codes<3>(words)};
    Ints dots[kInputs] = {};
    Unroll<4>([&](int step) KIMI_INLINE_LAMBDA {
      Unroll<kInputs>([&](int i) KIMI_INLINE_LAMBDA {
        dots[i] = DotStep<Range::kNarrow>(dots[i], codes[step], As<Bytes>(x[i].codes[step]));
        Pin(dots[i]);
      });
    });
    Unroll<kInputs>([&](int i) KIMI_INLINE_LAMBDA {
      sums[i] -= mins * x[i].value_sums;
      sums[i] += ToFloats(dots[i]) * (x[i].scales * scales);
    });
  }

 private:
  static constexpr Words kLane = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  static constexpr Words kGroup = {0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15};
  static constexpr Words kPlane = kLane & 3;  // Which two bits of a byte are the lane's.

  template <int kStep>
  KIMI_INLINE static Bytes Codes(Words words) {
    const auto shuffled = [&]<int... kAt>(std::integer_sequence<int, kAt...>) KIMI_INLINE_LAMBDA {
      return __builtin_shufflevector(words, words, (kAt ^ kStep)...);
    }
    (std::make_integer_sequence<int, 16>{});
    return As<Bytes>(shuffled & 0x03030303U << 2 * kPlane);
  }
};

}  // namespace kimi::cpu::avx512
