// The decoders of evenly spaced and floating-point codes with separate scales.
#pragma once

#include "cuda/kernels/decoders/minifloats.cuh"

namespace kimi::cuda {

template <>
struct Decoder<Encoding::kFp8> {
  __device__ static uint2 Codes(Bytes row, int group, int c) {
    return {decode::Word(row + 32 * group + 4 * c), decode::Word(row + 32 * group + 16 + 4 * c)};
  }

  __device__ static void Times(float factor, uint2 codes, Octet& out) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float2 pair = decode::FromE4m3(i < 2 ? codes.x : codes.y, i % 2, factor);
      out[2 * i] = pair.x, out[2 * i + 1] = pair.y;
    }
  }

  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    Times(1, Codes(row, group, c), out);
  }

  __device__ static float Unit(Bytes scales, int group, int /*c*/) {
    return __uint_as_float(decode::Word(scales + group / 4 * 4));
  }

  __device__ static uint4 Part(uint2 codes, float unit) {
    Octet values;
    Times(unit, codes, values);
    return PackBf16(values);
  }

  __device__ static uint4 Fragment(Bytes row, Bytes scales, int group, int c) {
    return Part(Codes(row, group, c), Unit(scales, group, c));
  }
};

template <>
struct Decoder<Encoding::kInt4> {
  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    const std::uint32_t word = decode::Word(row + 16 * group + 4 * c);
#pragma unroll
    for (int i = 0; i < 8; ++i)
      out[i] = decode::Scaled(decode::Fields<4>(word, i % 2), i / 2, 1, 8);
  }

  // Two at a time in bf16: 128 plus the nibble, less 136, and times the scale with one rounding.
  __device__ static uint4 Fragment(Bytes row, Bytes scales, int group, int c) {
    using namespace decode;
    const std::uint32_t word = Word(row + 16 * group + 4 * c);
    const std::uint32_t scale =
        Permute(Word(scales + group / 2 * 4), 0, group % 2 == 0 ? 0x1010 : 0x3232);
    return EachPair([&](int i) {
      const std::uint32_t nibbles = Permute(word, word >> 4, i | (4 + i) << 8);
      return Times(Less136(MaskAndSet(nibbles, 0x000F000F, 0x43004300)), scale);
    });
  }
};

// The codes alone are exact in bf16, and their order puts each pair half a word apart.
template <>
struct Decoder<Encoding::kW4A8> {
  struct None {};
  __device__ static None Unit(Bytes /*scales*/, int /*group*/, int /*c*/) { return {}; }

  __device__ static uint4 Part(std::uint32_t codes, None /*unit*/) {
    using namespace decode;
    return EachPair(
        [&](int i) { return Less136(MaskAndFlip(codes >> 4 * i, 0x000F000F, 0x43084308)); });
  }

  __device__ static uint4 Fragment(Bytes row, Bytes scales, int group, int c) {
    return Part(decode::WordOfGroup(row, group, c), Unit(scales, group, c));
  }

  __device__ static float SumScale(const Matrix& matrix, int row) {
    return reinterpret_cast<const float*>(matrix.scales.data)[row];
  }

  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    decode::Unpack(Fragment(row, nullptr, group, c), out);
  }
};

struct Fp4Decoder {
  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    using namespace decode;
    const std::uint32_t word = Word(row + 16 * group + 4 * c);
    Unpack(EachPair([&](int i) { return FromE2m1(SpreadNibbles(word, i)); }), out);
  }
};

template <>
struct Decoder<Encoding::kMxfp4> : Fp4Decoder {
  __device__ static std::uint32_t Unit(Bytes scales, int group, int /*c*/) {
    return decode::FromE8m0(scales[group]);
  }

  __device__ static uint4 Part(std::uint32_t codes, std::uint32_t unit) {
    using namespace decode;
    return EachPair([&](int i) { return Times(FromE2m1(SpreadNibbles(codes, i)), unit); });
  }

  __device__ static uint4 Fragment(Bytes row, Bytes scales, int group, int c) {
    return Part(decode::WordOfGroup(row, group, c), Unit(scales, group, c));
  }
};

// A code times its scale is exact in bf16. The scale makes up for as much of the codes' shrinking
// as its range allows, and the sum for the rest.
template <>
struct Decoder<Encoding::kNvfp4> : Fp4Decoder {
  __device__ static std::uint32_t Unit(Bytes scales, int group, int c) {
    const float2 both = decode::FromE4m3(decode::Half(scales + 2 * group), 0, 0x1p119F);
    const float scale = c < 2 ? both.x : both.y;
    return PackBf16(scale, scale);
  }

  __device__ static uint4 Part(std::uint32_t codes, std::uint32_t unit) {
    using namespace decode;
    return EachPair([&](int i) { return Times(FromE2m1Shrunk(SpreadNibbles(codes, i)), unit); });
  }

  __device__ static uint4 Fragment(Bytes row, Bytes scales, int group, int c) {
    return Part(decode::WordOfGroup(row, group, c), Unit(scales, group, c));
  }

  __device__ static float SumScale(const Matrix& matrix, int /*row*/) {
    return 0x1p7F * matrix.factor;
  }
};

}  // namespace kimi::cuda
