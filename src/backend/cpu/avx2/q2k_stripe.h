// One stripe of x86/q2k_direct.cc on AVX2. A group is summed in 16 bits, so a stripe takes 17
// instructions for an input where int8_direct.cc takes 24.
#pragma once

#include "backend/cpu/kernels/decoders/k_quants.h"

namespace kimi::cpu::avx2 {

class Q2KStripe {
 public:
  static constexpr int kMostAtOnce = 4;  // Inputs whose sums fit in registers.

  // Of each half's eight groups, lane i has group i % 4 * 2 + i / 4.
  struct alignas(64) Input {
    Words codes[2][4];
    Shorts16 sums;
    float scale;
  };

  KIMI_INLINE Q2KStripe() { Pin(masks_); }

  KIMI_INLINE static void Reorder(const StripeCodes& from, Input& to) {
    Unroll<2>([&](Index half) KIMI_INLINE_LAMBDA {
      Words v[4];
      Unroll<4>([&](Index i)
                    KIMI_INLINE_LAMBDA { v[i] = Load<Words>(from.codes + 128 * half + 32 * i); });
      TransposeChunks(v);
      Unroll<4>([&](Index i) KIMI_INLINE_LAMBDA { to.codes[half][i] = v[i]; });
    });
    // See Add() for the factor.
    to.sums = Load<Shorts16>(from.Sums<16>()) * 4;
    to.scale = from.scale / 4;
  }

  // Odd lanes keep their codes two bits up, and the scales of the others are quadrupled to match.
  template <int kInputs>
  KIMI_INLINE void Add(const std::uint8_t* block, const Input* x, Floats (&sums)[kInputs]) const {
    const Bytes both = LoadWindows<0>([=](Index) KIMI_INLINE_LAMBDA { return block; });
    const auto scales = As<Bytes>(As<Halves>(both & 15) * As<Halves>(Splat(0x00010004)));
    Ints dots[kInputs] = {};
    Unroll<2>([&](auto half) KIMI_INLINE_LAMBDA {
      const auto low = Load<Words>(block + 16 + Index{32} * half);
      const Words high = low >> 4;
      Ints groups[kInputs] = {};
      Unroll<4>([&](auto word) KIMI_INLINE_LAMBDA {
        constexpr int kEverywhere = decltype(word)::value * 0x55;
        const Floats copies = _mm256_shuffle_ps(As<Floats>(low), As<Floats>(high), kEverywhere);
        const auto codes = As<Bytes>(As<Words>(copies) & masks_);
        Unroll<kInputs>([&](int i) KIMI_INLINE_LAMBDA {
          groups[i] = DotStep<Range::kNarrow>(groups[i], codes, As<Bytes>(x[i].codes[half][word]));
          Pin(groups[i]);
        });
      });
      constexpr Words kSpread =
          (Words{0, 2, 4, 6, 1, 3, 5, 7} + 8U * decltype(half)::value) * 0x10001 + 0x80008000;
      const auto weights = As<Words>(ShuffleChunks(scales, As<Bytes>(kSpread)));
      Unroll<kInputs>([&](int i) KIMI_INLINE_LAMBDA {
        dots[i] = AddWeighted(dots[i], groups[i], weights);
        Pin(dots[i]);
      });
    });

    const auto mins = As<Shorts16>(As<Halves>(_mm256_cvtepu8_epi16(Load<__m128i>(block))) >> 4);
    const Floats scale = HalfAt(block + 80);
    const Floats min = HalfAt(block + 82);
    Unroll<kInputs>([&](int i) KIMI_INLINE_LAMBDA {
      sums[i] +=
          (ToFloats(dots[i]) * scale - ToFloats(DotShorts(mins, x[i].sums)) * min) * x[i].scale;
    });
  }

 private:
  Words masks_ = {0x03030303, 0x0C0C0C0C, 0x03030303, 0x0C0C0C0C,
                  0x03030303, 0x0C0C0C0C, 0x03030303, 0x0C0C0C0C};
};

}  // namespace kimi::cpu::avx2
