// The decoders of GGUF's blocks of 32 to 128 values, and of IQ4_XS, which is made of eight.
#pragma once

#include "cuda/kernels/decoders/minifloats.cuh"
#include "encoding/codebooks.h"

namespace kimi::cuda {
namespace decode {

// In the types with five bits: the codes of half `half` of part c.
__device__ inline std::uint32_t FiveBitCodes(std::uint32_t high_bits, std::uint32_t nibbles,
                                             int half, int c) {
  constexpr std::uint32_t kSpread = 0x02040810;  // Moves bit i to bit 4 of byte i.
  return MaskAndSet((high_bits >> 4 * c & 15) * kSpread, 0x10101010, Fields<4>(nibbles, half));
}

// The IQ4 level of nibble `i` of a word, times `unit`. The first eight levels are negative and the
// rest positive. Each sign has a table of magnitudes, in which a nibble with its top bit set finds
// the sign of a magnitude, and so zero.
__device__ inline float Iq4Value(std::uint32_t nibbles, int i, float unit) {
  constexpr uint2 kBelow = ByteTable(8, [](int code) { return -codebooks::kIq4Levels[code]; });
  constexpr uint2 kAbove = ByteTable(8, [](int code) { return codebooks::kIq4Levels[8 + code]; });
  const std::uint32_t four = nibbles >> 16 * (i / 4);
  const std::uint32_t offset =
      0x80808080 + Permute(kAbove.x, kAbove.y, four ^ 0x8888) - Permute(kBelow.x, kBelow.y, four);
  return ScaledSigned(offset ^ 0x80808080, i % 4, unit);
}

}  // namespace decode

template <>
struct Decoder<Encoding::kQ4_0> {
  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    using namespace decode;
    const float scale = FromF16(Half(row + 18 * group));
    const std::uint32_t nibbles = Word(row, 18 * group + 2, c);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      Symmetric(Fields<4>(nibbles, half), scale, 8, out + 4 * half);
    }
  }
};

template <>
struct Decoder<Encoding::kQ4_1> {
  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    using namespace decode;
    const std::uint32_t units = Word(row + 20 * group);
    const std::uint32_t nibbles = Word(row, 20 * group + 4, c);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      WithMinimum(Fields<4>(nibbles, half), FromF16(units), -FromF16(units >> 16), out + 4 * half);
    }
  }
};

template <>
struct Decoder<Encoding::kQ5_0> {
  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    using namespace decode;
    const float scale = FromF16(Half(row + 22 * group));
    const std::uint32_t nibbles = Word(row, 22 * group + 6, c);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      Symmetric(FiveBitCodes(Half(row + 22 * group + 2 + 2 * half), nibbles, half, c), scale, 16,
                out + 4 * half);
    }
  }
};

template <>
struct Decoder<Encoding::kQ5_1> {
  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    using namespace decode;
    const std::uint32_t units = Word(row + 24 * group);
    const std::uint32_t nibbles = Word(row, 24 * group + 8, c);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      WithMinimum(FiveBitCodes(Word(row + 24 * group + 4) >> 16 * half, nibbles, half, c),
                  FromF16(units), -FromF16(units >> 16), out + 4 * half);
    }
  }
};

template <>
struct Decoder<Encoding::kQ8_0> {
  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    using namespace decode;
    const float scale = FromF16(Half(row + 34 * group));
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      out[i] = ScaledSigned(Word(row, 34 * group + 2 + 16 * (i / 4), c), i % 4, scale);
    }
  }
};

template <>
struct Decoder<Encoding::kIq4Nl> {
  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    using namespace decode;
    const float scale = FromF16(Half(row + 18 * group));
    const std::uint32_t nibbles = Word(row, 18 * group + 2, c);
#pragma unroll
    for (int i = 0; i < 8; ++i) out[i] = Iq4Value(nibbles, i % 4 * 2 + i / 4, scale);
  }
};

template <>
struct Decoder<Encoding::kIq4Xs> {
  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    using namespace decode;
    const Bytes block = BlockOf<Encoding::kIq4Xs>(row, group);
    const int j = group % 8;
    const uint2 head = *reinterpret_cast<const uint2*>(block);
    const std::uint32_t step = (head.y >> 4 * j & 15) | (head.x >> (12 + 2 * j) & 48);
    const float scale = Scaled(step, 0, FromF16(head.x), 32);
    const uint2 nibbles = OneOfPair<uint2>(block + 8 + 16 * j, c % 2);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const std::uint32_t word = i < 4 ? nibbles.x : nibbles.y;
      out[i] = c < 2 ? Iq4Value(word, i % 4 * 2, scale) : Iq4Value(word, i % 4 * 2 + 1, scale);
    }
  }
};

template <>
struct Decoder<Encoding::kMxfp4Blocks> {
  // Every value is exact in bf16.
  __device__ static uint4 Fragment(Bytes row, Bytes /*scales*/, int group, int c) {
    using namespace decode;
    const std::uint32_t scale = FromE8m0(row[17 * group]);
    const std::uint32_t nibbles = Word(row, 17 * group + 1, c);
    return EachPair([&](int i) {
      return Times(FromE2m1(SpreadBytes(Fields<4>(nibbles, i / 2), i % 2)), scale);
    });
  }

  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    decode::Unpack(Fragment(row, nullptr, group, c), out);
  }
};

template <>
struct Decoder<Encoding::kNvfp4Blocks> {
  // So is every value here.
  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    using namespace decode;
    const Bytes block = BlockOf<Encoding::kNvfp4Blocks>(row, group);
    const int j = group % 2 * 2 + c / 2;
    const float scale = FromE4m3(block[j], 0).x;
    const auto pair = [&](int i) {
      const std::uint32_t codes = Fields<4>(Word(block + 4 + 8 * j + i / 2 * 4), c % 2);
      return Times(FromE2m1(SpreadBytes(codes, i % 2)), PackBf16(scale, scale));
    };
    Unpack(EachPair(pair), out);
  }
};

template <>
struct Decoder<Encoding::kQ1_0> {
  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    using namespace decode;
    const Bytes block = BlockOf<Encoding::kQ1_0>(row, group);
    const float scale = FromF16(Half(block));
    const std::uint32_t codes = block[2 + group % 4 * 4 + c];
#pragma unroll
    for (int i = 0; i < 8; ++i) out[i] = (codes >> i & 1) != 0 ? scale : -scale;
  }
};

template <>
struct Decoder<Encoding::kQ2_0> {
  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    using namespace decode;
    const Bytes block = BlockOf<Encoding::kQ2_0>(row, group);
    const float scale = FromF16(Half(block));
    const std::uint32_t codes = Half(block + 2 + group % 2 * 8 + 2 * c);
#pragma unroll
    for (int i = 0; i < 8; ++i) out[i] = Scaled(Fields<2>(codes, i % 4), i / 4, scale, 1);
  }
};

}  // namespace kimi::cuda
