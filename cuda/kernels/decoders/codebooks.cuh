// The decoders of GGUF's IQ types below four bits, in which each part of a group is one entry of a
// codebook, or two.
//
// An entry picks among at most eight levels. So the levels are scaled and rounded once for each
// scale, and no weight needs any arithmetic. The codebooks are read through L1, where they take
// from 512 bytes to 8 KB. Offsets count a block's padding, which comes before its binary16 unit.
#pragma once

#include "cuda/kernels/decoders/decoder.cuh"
#include "encoding/codebooks.h"

namespace kimi::cuda {
namespace decode {

// The entries of a codebook, with each field of two bits in a nibble.
template <std::size_t kSize>
constexpr auto InNibbles(const std::array<std::uint16_t, kSize>& packed) {
  std::array<std::uint32_t, kSize> entries{};
  for (std::size_t i = 0; i < kSize; ++i) {
    std::uint32_t bits = packed[i];
    bits = (bits | bits << 8) & 0x00FF00FF;
    bits = (bits | bits << 4) & 0x0F0F0F0F;
    entries[i] = (bits | bits << 2) & 0x33333333;
  }
  return entries;
}

alignas(128) __device__ const auto kIq1 = InNibbles(codebooks::kIq1);
alignas(128) __device__ const auto kIq2Xxs = InNibbles(codebooks::kIq2Xxs);
alignas(128) __device__ const auto kIq2Xs = InNibbles(codebooks::kIq2Xs);
alignas(128) __device__ const auto kIq2S = InNibbles(codebooks::kIq2S);
alignas(128) __device__ const auto kIq3Xxs = codebooks::kIq3Xxs;
alignas(128) __device__ const auto kIq3S = codebooks::kIq3S;

template <const auto& kLevels>
inline constexpr uint2 kTableOf = ByteTable(kLevels.size(), [](int i) { return kLevels[i]; });

// In eighths: the levels shifted up by one, and from the fifth on, those shifted down.
inline constexpr uint2 kIq1Table = ByteTable(
    7, [](int i) { return i == 3 ? 0 : 8 * codebooks::kIq1Levels[i % 4] + (i < 4 ? 1 : -1); });

// One part of a group: the scale of its levels, and the rest as PickLevels() takes it.
struct Part {
  float scale;
  uint2 picks;
  uint2 signs;
};

template <int kBits>
__device__ inline std::uint32_t Field(std::uint32_t word, int position) {
  return word >> kBits * position & ((1U << kBits) - 1);
}

// Byte `i`. Given a shift and a mask, the compiler would take four instructions rather than two to
// make an address of it.
__device__ inline std::uint32_t Byte(std::uint32_t word, int i) {
  return Permute(word, 0, 0x4440 + i);
}

// Byte `position` of `entries`, under the kBits of `high_bits` that start at `shift`.
template <int kBits>
__device__ inline std::uint32_t Entry(std::uint32_t entries, int position, std::uint32_t high_bits,
                                      int shift) {
  return MaskAndSet(high_bits << 8 >> shift, ((1U << kBits) - 1) << 8, Byte(entries, position));
}

__device__ inline float OddMultiple(float unit, std::uint32_t stored) {
  return Scaled(stored, 0, 2 * unit, -0.5F);
}

__device__ inline float UnitOf(Bytes block) { return FromF16(Half(block + 2)); }

__device__ inline uint2 Halves(std::uint32_t picks) { return {picks, picks >> 16}; }

__device__ inline uint2 Iq1Picks(std::uint32_t entry, bool shifts_down) {
  return Halves(kIq1[entry] | (shifts_down ? 0x44444444 : 0));
}

// Moves bit i of up to seven to the top of byte i.
inline constexpr std::uint32_t kToSigns = 0x10204080;

// Byte `c` of `signs`.
__device__ inline uint2 EightSigns(std::uint32_t signs, int c) {
  return {Byte(Fields<4>(signs, 0), c) * kToSigns, Byte(Fields<4>(signs, 1), c) * kToSigns};
}

// The eighth sign makes the number of negative values even.
__device__ inline uint2 SevenSigns(std::uint32_t seven) {
  return {seven * kToSigns, seven * (kToSigns >> 4) + (__popc(seven) << 31)};
}

}  // namespace decode

// For a Decoder that has kLevels, a ByteTable(), and Read(), which gives part c of group j.
template <Encoding kOf>
struct CodebookDecoder {
  static constexpr bool kPicksLevels = true;

  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    using namespace decode;
    constexpr uint2 kLevels = Decoder<kOf>::kLevels;
    const auto [scale, picks, signs] = Decoder<kOf>::Read(BlockOf<kOf>(row, group), group % 8, c);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const std::uint32_t levels = Permute(kLevels.x, kLevels.y, i < 4 ? picks.x : picks.y);
      const std::uint32_t sign = (i < 4 ? signs.x : signs.y) << 8 * (3 - i % 4) & 0x80000000;
      out[i] = __uint_as_float(__float_as_uint(ScaledSigned(levels, i % 4, scale)) ^ sign);
    }
  }

  __device__ static uint4 Fragment(Bytes row, Bytes /*scales*/, int group, int c) {
    using namespace decode;
    constexpr uint2 kLevels = Decoder<kOf>::kLevels;
    const auto [scale, picks, signs] = Decoder<kOf>::Read(BlockOf<kOf>(row, group), group % 8, c);
    Octet levels;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const auto level = static_cast<std::int8_t>(Field<8>(i < 4 ? kLevels.x : kLevels.y, i % 4));
      levels[i] = level == 0 ? 0 : scale * level;
    }
    return PickLevels(levels, picks, signs);
  }
};

template <>
struct Decoder<Encoding::kIq1S> : CodebookDecoder<Encoding::kIq1S> {
  static constexpr uint2 kLevels = decode::kIq1Table;

  __device__ static decode::Part Read(Bytes block, int j, int c) {
    using namespace decode;
    const std::uint32_t rest = Half(block + 36 + 2 * j);
    return {OddMultiple(UnitOf(block) / 8, Field<3>(rest, 4)),
            Iq1Picks(Entry<3>(Word(block + 4 + 4 * j), c, rest, 3 * c), rest >= 0x8000)};
  }
};

template <>
struct Decoder<Encoding::kIq1M> : CodebookDecoder<Encoding::kIq1M> {
  static constexpr uint2 kLevels = decode::kIq1Table;

  __device__ static decode::Part Read(Bytes block, int j, int c) {
    using namespace decode;
    // The unit lies in the top nibbles of the four halves that hold the scales.
    const std::uint32_t tops = Fields<4>(Permute(Word(block + 48), Word(block + 52), 0x7531), 1);
    const float unit = FromF16(Permute(tops | tops >> 4, 0, 0x20));
    const std::uint32_t scales = Half(block + 48 + j / 2 * 2) >> 6 * (j % 2);
    const std::uint32_t rest = Half(block + 32 + 2 * j);
    return {OddMultiple(unit / 8, Field<3>(scales, c / 2)),
            Iq1Picks(Entry<3>(Word(block + 4 * j), c, rest, 4 * c), (rest & 8 << 4 * c) != 0)};
  }
};

template <>
struct Decoder<Encoding::kIq2Xxs> : CodebookDecoder<Encoding::kIq2Xxs> {
  static constexpr uint2 kLevels = decode::kTableOf<codebooks::kIq2Levels>;

  __device__ static decode::Part Read(Bytes block, int j, int c) {
    using namespace decode;
    const auto entries = OneOfPair<std::uint32_t>(block + 4 + 8 * j, 0);
    const auto rest = OneOfPair<std::uint32_t>(block + 4 + 8 * j, 1);
    return {OddMultiple(UnitOf(block) / 8, rest >> 28), Halves(kIq2Xxs[Byte(entries, c)]),
            SevenSigns(Field<7>(rest, c))};
  }
};

template <>
struct Decoder<Encoding::kIq2Xs> : CodebookDecoder<Encoding::kIq2Xs> {
  static constexpr uint2 kLevels = decode::kTableOf<codebooks::kIq2Levels>;

  __device__ static decode::Part Read(Bytes block, int j, int c) {
    using namespace decode;
    const std::uint32_t entry = OneOfPair<std::uint32_t>(block + 4 + 8 * j, c / 2) >> 16 * (c % 2);
    return {OddMultiple(UnitOf(block) / 8, Field<4>(block[68 + j], c / 2)),
            Halves(kIq2Xs[MaskAndSet(entry, 511, 0)]), SevenSigns(entry >> 9 & 127)};
  }
};

template <>
struct Decoder<Encoding::kIq2S> : CodebookDecoder<Encoding::kIq2S> {
  static constexpr uint2 kLevels = decode::kTableOf<codebooks::kIq2Levels>;

  __device__ static decode::Part Read(Bytes block, int j, int c) {
    using namespace decode;
    return {OddMultiple(UnitOf(block) / 8, Field<4>(block[76 + j], c / 2)),
            Halves(kIq2S[Entry<2>(Word(block + 4 + 4 * j), c, block[68 + j], 2 * c)]),
            EightSigns(Word(block + 36 + 4 * j), c)};
  }
};

template <>
struct Decoder<Encoding::kIq3Xxs> : CodebookDecoder<Encoding::kIq3Xxs> {
  static constexpr uint2 kLevels = decode::kTableOf<codebooks::kIq3XxsLevels>;

  __device__ static decode::Part Read(Bytes block, int j, int c) {
    using namespace decode;
    const auto entries = OneOfPair<std::uint32_t>(block + 4 + 8 * j, c / 2);
    const auto picks = [&](int i) { return kIq3Xxs[Byte(entries, c % 2 * 2 + i)]; };
    const std::uint32_t rest = Word(block + 68 + 4 * j);
    return {OddMultiple(UnitOf(block) / 4, rest >> 28),
            {picks(0), picks(1)},
            SevenSigns(Field<7>(rest, c))};
  }
};

template <>
struct Decoder<Encoding::kIq3S> : CodebookDecoder<Encoding::kIq3S> {
  static constexpr uint2 kLevels = decode::kTableOf<codebooks::kIq3SLevels>;

  __device__ static decode::Part Read(Bytes block, int j, int c) {
    using namespace decode;
    const auto entries = OneOfPair<std::uint32_t>(block + 4 + 8 * j, c / 2);
    // The ninth bit of each of these four entries, in a byte whose sign then supplies the zeros.
    const std::uint32_t ninth = Field<4>(block[68 + j], c / 2) * (kToSigns >> 7) & kEachByte;
    const auto picks = [&](int i) {
      return kIq3S[Permute(entries, ninth, 0xCC40 + 0x11 * (c % 2 * 2 + i))];
    };
    return {OddMultiple(UnitOf(block), Field<4>(Word(block + 108), j)),
            {picks(0), picks(1)},
            EightSigns(Word(block + 76 + 4 * j), c)};
  }
};

}  // namespace kimi::cuda
