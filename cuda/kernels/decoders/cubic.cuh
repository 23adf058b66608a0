// The decoders of Cubic. Its values "before any separate scale" are also before the curve: each is
// its code over the largest code. The widths that tensor cores read have a Decoder, with no
// Values(): a lane works out its tile's levels once, and looks its codes up among them.
#pragma once

#include "cuda/kernels/decoders/decoder.cuh"

namespace kimi::cuda {
namespace decode {

// The level at `t`, from -1 to 1, with each step rounded as the format says.
__device__ inline float OnCurve(std::uint32_t curve, float t) {
  const float a = FromF16(curve);
  const float b = FromF16(curve >> 16);
  const auto step = [&](float sum, float term) {
    return __fadd_rn(term, __fmul_rn(fabsf(t), sum));
  };
  return __fmul_rn(t, step(step(1 - a - b, b), a));
}

// The weight that `code` stands for in a group, for codes from 1 to kLargest.
template <int kLargest>
__device__ inline float CubicWeight(Bytes scales, int group, int code) {
  constexpr int kGroups = LayoutOf(Encoding::kCubic3).scaling.cols / kGroupCols;
  const uint2 tile = TwoWords(scales + group / kGroups * 8);
  const float t = static_cast<float>(code) / kLargest;
  return __uint_as_float(tile.x) * OnCurve(tile.y, t);
}

// Values() for every width. Eight codes fill `bits` bytes.
__device__ inline void CubicValues(int bits, Bytes row, int group, int c, Octet& out) {
  const Bytes bytes = row + (4 * group + c) * bits;
  std::uint64_t codes = 0;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    if (i < bits) codes |= std::uint64_t{bytes[i]} << 8 * i;
  }
  const int half = 1 << (bits - 1);
  const auto largest = static_cast<float>(max(half - 1, 1));
#pragma unroll
  for (int i = 0; i < 8; ++i, codes >>= bits) {
    const int raw = static_cast<int>(codes) & (2 * half - 1);
    const int code = bits == 1 ? 2 * raw - 1 : raw == half ? 0 : (raw ^ half) - half;
    out[i] = static_cast<float>(code) / largest;
  }
}

}  // namespace decode

// As the top bits of a bf16, the four codes are 0, 2, -0 and -2. One product moves two there.
template <>
struct Decoder<Encoding::kCubic2> {
  __device__ static std::uint32_t Unit(Bytes scales, int group, int /*c*/) {
    constexpr int kGroups = LayoutOf(Encoding::kCubic2).scaling.cols / kGroupCols;
    const float half = reinterpret_cast<const float*>(scales)[group / kGroups] / 2;
    return PackBf16(half, half);
  }

  __device__ static uint4 Part(std::uint32_t codes, std::uint32_t unit, int first_byte = 0) {
    using namespace decode;
    return EachPair([&](int i) {
      const std::uint32_t byte = Permute(codes, 0, 0x4440 + first_byte + i / 2);
      return Times(byte * (0x10004000 >> 4 * (i % 2)) & 0xC000C000, unit);
    });
  }

  __device__ static uint4 Fragment(Bytes row, Bytes scales, int group, int c) {
    const uint2 words = decode::TwoWords(row + 8 * group);
    return Part(c < 2 ? words.x : words.y, Unit(scales, group, c), c % 2 * 2);
  }
};

template <>
struct Decoder<Encoding::kCubic3> {
  static constexpr bool kPicksLevels = true;

  __device__ static uint4 Unit(Bytes scales, int group, int /*c*/) {
    const auto w = [&](int code) { return decode::CubicWeight<3>(scales, group, code); };
    return decode::LevelTable({0, w(1), w(2), w(3), 0, -w(3), -w(2), -w(1)});
  }

  // The top byte of `codes` does not count.
  __device__ static uint4 Part(std::uint32_t codes, uint4 unit) {
    using namespace decode;
    // Four codes to a half, then two to a byte, then one to a nibble.
    const std::uint32_t fours = Permute(codes, codes << 4, 0x7610);
    const std::uint32_t twos = Permute(fours, fours << 2, 0x7250);
    const std::uint32_t picks = MaskAndSet(twos << 1, 0x70707070, Fields<3>(twos, 0));
    return PickFromTable(unit, {picks, picks >> 16});
  }

  __device__ static uint4 Fragment(Bytes row, Bytes scales, int group, int c) {
    const auto word = [&](int i) { return decode::Word(row + 12 * group + 4 * min(i, 2)); };
    const int at = 3 * c;
    const std::uint32_t codes =
        at == 0 ? word(0) : Permute(word(at / 4), word(at / 4 + 1), 0x3210 + 0x1111 * (at % 4));
    return Part(codes, Unit(scales, group, c));
  }
};

template <>
struct Decoder<Encoding::kCubic4> {
  static constexpr bool kPicksLevels = true;

  __device__ static uint4 Unit(Bytes scales, int group, int /*c*/) {
    const auto w = [&](int code) { return decode::CubicWeight<7>(scales, group, code); };
    return decode::LevelTable({0, w(1), w(2), w(3), w(4), w(5), w(6), w(7)});
  }

  __device__ static uint4 Part(std::uint32_t codes, uint4 unit) {
    // The magnitude of each nibble. That of the reserved code is 8, of which the mask leaves 0.
    const std::uint32_t negative = codes >> 3 & 0x11111111;
    const std::uint32_t picks = ((codes ^ 15 * negative) + negative) & 0x77777777;
    return decode::PickFromTable(
        unit, {picks, picks >> 16},
        {Permute(codes << 4, codes, 0x5140), Permute(codes << 4, codes, 0x7362)});
  }

  __device__ static uint4 Fragment(Bytes row, Bytes scales, int group, int c) {
    return Part(decode::WordOfGroup(row, group, c), Unit(scales, group, c));
  }
};

}  // namespace kimi::cuda
