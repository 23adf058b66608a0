// Decoders for GGUF's IQ types below four bits, whose block is one stripe. src/encoding/ has their
// layouts.
//
// Vector code prepares the numbers of the codebook's entries and the signs; each entry is then one
// load.
#pragma once

#include "backend/cpu/codebook_rows.h"
#include "backend/cpu/kernels/decoders/fields.h"
#include "backend/cpu/kernels/decoders/integer_decoder.h"

namespace kimi::cpu::KIMI_ISA {

// Fills `out` from vectors of halves. halves(first) gives those from `first`, a compile-time
// constant.
template <typename T, std::size_t kCount, typename EachVector>
KIMI_INLINE void Fill(T (&out)[kCount], const EachVector& halves) {
  using Narrow = std::uint8_t __attribute__((vector_size(2 * kLanes)));
  Unroll<kCount / (2 * kLanes)>([&](auto i) KIMI_INLINE_LAMBDA {
    constexpr int kFirst = decltype(i)::value * 2 * kLanes;
    const Halves v = halves(std::integral_constant<int, kFirst>{});
    sizeof(T) == 2 ? Store(out + kFirst, v)
                   : Store(out + kFirst, __builtin_convertvector(v, Narrow));
  });
}

// What these decoders prepare. Some leave a part as it is stored.
template <int kCount = 32>
struct Entries {
  alignas(64) std::uint16_t numbers[kCount];
  std::uint8_t signs[32];  // A bit for each weight.
};

template <int kChunk, typename Codebook, typename Number>
KIMI_INLINE Bytes LookUp(const Codebook& codebook, const Number& number) {
  return GatherRuns<sizeof(codebook.rows[0]), kChunk>(
      [&](Index i) KIMI_INLINE_LAMBDA { return codebook.rows[number(i)]; });
}

template <int kChunk, typename Codebook, int kCount>
KIMI_INLINE Bytes LookUp(const Codebook& codebook, const Entries<kCount>& entries) {
  return LookUp<kChunk>(codebook, [&](Index i) KIMI_INLINE_LAMBDA { return entries.numbers[i]; });
}

// Adds the eighth sign, which makes the number of negative weights even.
KIMI_INLINE Halves WithParity(Halves seven) {
  constexpr auto kParity =
      Tabulate<std::uint8_t>([](int i) { return (0x6996 >> i % 16 & 1) << 7; });
  return seven |
         As<Halves>(ShuffleChunks(As<Bytes>(kParity), As<Bytes>((seven ^ seven >> 4) & 15)));
}

template <int kChunk, int kZero>
KIMI_INLINE Bytes Signed(Bytes codes, const std::uint8_t* signs) {
  return SelectByBits<kChunk>(signs, std::uint8_t{2 * kZero} - codes, codes);
}

// The scales of these types are odd multiples of a fraction of the binary16 at `block`.
KIMI_INLINE Floats8 OddScales(Ints8 stored, const std::uint8_t* block, float fraction) {
  return ToFloats8(2 * stored + 1) * (WidenF16(Load<std::uint16_t>(block) - Halves8{}) * fraction);
}

KIMI_INLINE HalfUnitScales Iq2Scales(const std::uint8_t* block, Index offset) {
  return {OddScales(EightFields<4>(Load<std::uint32_t>(block + offset)), block, 0.125F),
          OddScales(EightFields<4>(Load<std::uint32_t>(block + offset + 4)), block, 0.125F)};
}

KIMI_INLINE Halves LoadUnsignedBytes(const std::uint8_t* address) {
  return LoadBytesAsHalves(address) & 255;
}

// Codes are the levels plus 1. That and a group's shift of 1/8 are taken off as its min.
struct Iq1SDecoder : TwoLevelDecoder<Encoding::kIq1S, CodeSpan{0, 2}, 32, true, 50> {
  using Prepared = Entries<>;
  KIMI_INLINE void Prepare(Prepared& out) const {
    Fill(out.numbers, [this](auto first) KIMI_INLINE_LAMBDA {
      return LoadUnsignedBytes(data + 2 + first) |
             FieldsAsHalves<FieldLayout{3, 4, 16}, first>(LoadWindow(data + 34)) << 8;
    });
  }

  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return LookUp<kChunk>(kIq1Rows, Ready(*this));
  }

  KIMI_INLINE TwoLevelScales Scales() const {
    const auto groups = Load<Halves8>(data + 34);
    const Halves8 scales = (groups >> 11 & 14) | 1;
    return {HalfAt(data), ExtendHalves(scales), HalfAt(data) * 0.125F,
            ExtendHalves(scales * (7 + (groups >> 14 & 2)))};
  }
};

// Codes are in eighths, plus 9.
struct Iq1MDecoder : TwoLevelDecoder<Encoding::kIq1M, CodeSpan{0, 18}, 16, true, 56> {
  using Prepared = Entries<>;
  KIMI_INLINE void Prepare(Prepared& out) const {
    Fill(out.numbers, [this](auto first) KIMI_INLINE_LAMBDA {
      return LoadUnsignedBytes(data + first) | (Nibbles<first>() & 7) << 8;
    });
    Fill(out.signs, [this](auto first) KIMI_INLINE_LAMBDA { return (Nibbles<first>() >> 3) - 1; });
  }

  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    const Bytes lower = As<Bytes>(As<Words>(LookUp<kChunk>(kIq1Rows, Ready(*this))) << 3);
    return SelectByBits<kChunk>(Ready(*this).signs, lower + 2, lower);
  }

  KIMI_INLINE TwoLevelScales Scales() const {
    const auto all = Load<std::uint64_t>(data + 48);
    const Floats unit = SplatF16((all >> 12 & 0x000F000F000F000F) * 0x0001001001001000 >> 48) / 8;
    using Longs4 = std::uint64_t __attribute__((vector_size(32)));
    const auto v = As<Halves16>(all - Longs4{});
    constexpr Halves16 kToTop = {8192, 1024, 128, 16, 8192, 1024, 128, 16,
                                 8192, 1024, 128, 16, 8192, 1024, 128, 16};
    const Halves16 tops =
        __builtin_shufflevector(v, v, 0, 0, 0, 0, 1, 1, 1, 1, 10, 10, 10, 10, 11, 11, 11, 11) *
        kToTop;
    const auto scales = As<Shorts16>(tops >> 12 | 1);
    return {unit, scales, unit * 9, scales};
  }

  template <int kFirst>
  KIMI_INLINE Halves Nibbles() const {
    return FieldsAsHalves<FieldLayout{4}, kFirst>(LoadWindow(data + 32));
  }
};

struct Iq2XxsDecoder : UnitDecoder<Encoding::kIq2Xxs, CodeSpan{64, 43}, 66> {
  using Prepared = Entries<>;
  KIMI_INLINE void Prepare(Prepared& out) const {
    Fill(out.signs, [this](auto first) KIMI_INLINE_LAMBDA {
      return WithParity(
          FieldsAsHalves<FieldLayout{7, 4, 64, 32}, first>(Load<Bytes>(data + 2 + 2 * first)));
    });
  }

  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return Signed<kChunk, 64>(
        LookUp<kChunk>(kIq2XxsRows,
                       [this](Index i) KIMI_INLINE_LAMBDA { return data[2 + i / 4 * 8 + i % 4]; }),
        Ready(*this).signs);
  }

  KIMI_INLINE Floats8 Scales() const {
    const Ints8 words = __builtin_shufflevector(Load<Ints8>(data + 2), Load<Ints8>(data + 34), 1, 3,
                                                5, 7, 9, 11, 13, 15);
    return OddScales(words >> 28 & 15, data, 0.125F);
  }
};

struct Iq2XsDecoder : HalfUnitDecoder<Encoding::kIq2Xs, CodeSpan{64, 43}, 74> {
  using Prepared = Entries<>;
  KIMI_INLINE void Prepare(Prepared& out) const {
    Fill(out.numbers, [this](Index first)
                          KIMI_INLINE_LAMBDA { return Load<Halves>(data + 2 + 2 * first) & 511; });
    Fill(out.signs, [this](Index first) KIMI_INLINE_LAMBDA {
      return WithParity(Load<Halves>(data + 2 + 2 * first) >> 9);
    });
  }

  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return Signed<kChunk, 64>(LookUp<kChunk>(kIq2XsRows, Ready(*this)), Ready(*this).signs);
  }
  KIMI_INLINE HalfUnitScales Scales() const { return Iq2Scales(data, 66); }
};

struct Iq2SDecoder : HalfUnitDecoder<Encoding::kIq2S, CodeSpan{64, 43}, 82> {
  using Prepared = Entries<>;
  KIMI_INLINE void Prepare(Prepared& out) const {
    Fill(out.numbers, [this](auto first) KIMI_INLINE_LAMBDA {
      return LoadUnsignedBytes(data + 2 + first) |
             FieldsAsHalves<FieldLayout{2}, first>(LoadWindow(data + 66)) << 8;
    });
  }

  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return Signed<kChunk, 64>(LookUp<kChunk>(kIq2SRows, Ready(*this)), data + 34);
  }
  KIMI_INLINE HalfUnitScales Scales() const { return Iq2Scales(data, 74); }
};

struct Iq3XxsDecoder : UnitDecoder<Encoding::kIq3Xxs, CodeSpan{64, 62}, 98> {
  using Prepared = Entries<>;
  KIMI_INLINE void Prepare(Prepared& out) const {
    Fill(out.signs, [this](auto first) KIMI_INLINE_LAMBDA {
      const Bytes words = LoadWindows<first / 8>(
          [this](Index half) KIMI_INLINE_LAMBDA { return data + 66 + 16 * half; });
      return WithParity(FieldsAsHalves<FieldLayout{7, 4, 32}, first>(words));
    });
  }

  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return Signed<kChunk, 64>(
        LookUp<kChunk>(kIq3XxsRows, [this](Index i) KIMI_INLINE_LAMBDA { return data[2 + i]; }),
        Ready(*this).signs);
  }
  KIMI_INLINE Floats8 Scales() const {
    return OddScales(Load<Ints8>(data + 66) >> 28 & 15, data, 0.25F);
  }
};

struct Iq3SDecoder : UnitDecoder<Encoding::kIq3S, CodeSpan{16, 15}, 110> {
  using Prepared = Entries<64>;
  KIMI_INLINE void Prepare(Prepared& out) const {
    Fill(out.numbers, [this](auto first) KIMI_INLINE_LAMBDA {
      return LoadUnsignedBytes(data + 2 + first) |
             FieldsAsHalves<FieldLayout{1}, first>(LoadWindow(data + 66)) << 8;
    });
  }

  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return Signed<kChunk, 16>(LookUp<kChunk>(kIq3SRows, Ready(*this)), data + 74);
  }
  KIMI_INLINE Floats8 Scales() const {
    return OddScales(EightFields<4>(Load<std::uint32_t>(data + 106)), data, 1);
  }
};

}  // namespace kimi::cpu::KIMI_ISA
