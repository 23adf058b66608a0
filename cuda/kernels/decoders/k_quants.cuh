// The decoders of GGUF's K and ternary types, whose blocks have 256 values.
#pragma once

#include "cuda/kernels/decoders/decoder.cuh"

namespace kimi::cuda {
namespace decode {

// Part c's fields for half `half` of group `j`, where each run of 32 bytes holds one group in each
// of its fields.
template <int kBits, int kTo = 0>
__device__ inline std::uint32_t Striped(Bytes bytes, int j, int half, int c) {
  constexpr int kFields = 8 / kBits;
  return Fields<kBits, kTo>(Word(bytes + j / kFields * 32 + 16 * half + 4 * c), j % kFields);
}

}  // namespace decode

template <>
struct Decoder<Encoding::kQ2K> {
  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    using namespace decode;
    const Bytes block = BlockOf<Encoding::kQ2K>(row, group);
    const int j = group % 8;
    const std::uint32_t units = Word(block + 80);
    const std::uint32_t steps = Word(block + j / 2 * 4);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int i = j % 2 * 2 + half;
      WithMinimum(Striped<2>(block + 16, j, half, c),
                  Scaled(Fields<4>(steps, 0), i, FromF16(units)),
                  Scaled(Fields<4>(steps, 1), i, FromF16(units >> 16)), out + 4 * half);
    }
  }
};

template <>
struct Decoder<Encoding::kQ3K> {
  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    using namespace decode;
    const Bytes block = BlockOf<Encoding::kQ3K>(row, group);
    const int j = group % 8;
    const float unit = FromF16(Half(block + 108));
    const std::uint32_t steps =
        Fields<4>(Word(block + 96 + j / 2 % 2 * 4), j / 4) | Fields<2, 4>(Word(block + 104), j / 2);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      Symmetric(Striped<2>(block + 32, j, half, c) | Striped<1, 2>(block, j, half, c),
                Scaled(steps, j % 2 * 2 + half, unit, 32), 4, out + 4 * half);
    }
  }
};

// Q4_K and Q5_K, which differ by 32 bytes of high bits after the same 6-bit scales and minimums.
template <Encoding kOf>
struct SixBitDecoder {
  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    using namespace decode;
    constexpr bool kHighBits = kOf == Encoding::kQ5K;
    const Bytes block = BlockOf<kOf>(row, group);
    const int j = group % 8;
    const auto step = [&](int which) {
      const std::uint32_t low = Word(block + 4 + 4 * which);
      const std::uint32_t steps =
          j < 4 ? Fields<6>(low, 0) : Fields<4>(Word(block + 12), which) | Fields<2, 4>(low, 3);
      return Scaled(steps, j % 4, FromF16(Word(block) >> 16 * which));
    };
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      std::uint32_t codes = Striped<4>(block + (kHighBits ? 48 : 16), j, half, c);
      if constexpr (kHighBits) codes |= Striped<1, 4>(block + 16, j, half, c);
      WithMinimum(codes, step(0), step(1), out + 4 * half);
    }
  }
};

template <>
struct Decoder<Encoding::kQ4K> : SixBitDecoder<Encoding::kQ4K> {};
template <>
struct Decoder<Encoding::kQ5K> : SixBitDecoder<Encoding::kQ5K> {};

template <>
struct Decoder<Encoding::kQ6K> {
  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    using namespace decode;
    const Bytes block = BlockOf<Encoding::kQ6K>(row, group);
    const int j = group % 8;
    const float unit = FromF16(Half(block + 208));
    const std::uint32_t steps = Word(block + 192 + j / 2 * 4);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const std::uint32_t nibbles = Word(block + j / 4 * 64 + j % 2 * 32 + 16 * half + 4 * c);
      Symmetric(Fields<4>(nibbles, j / 2 % 2) | Striped<2, 4>(block + 128, j, half, c),
                ScaledSigned(steps, j % 2 * 2 + half, unit), 32, out + 4 * half);
    }
  }
};

// Each byte is a fraction of 256, whose leading digits in base 3 are codes. Runs of 32, 16 and 4
// bytes hold consecutive values in their first digits, the next in their second, and so on.
template <>
struct Decoder<Encoding::kTq1_0> {
  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    using namespace decode;
    const Bytes block = BlockOf<Encoding::kTq1_0>(row, group);
    const float scale = FromF16(Half(block + 52));
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int col = group % 8 * kGroupCols + 8 * c + 4 * half;
      const int at = col < 160 ? col % 32 : col < 240 ? 32 + col % 16 : 48;
      const int digit = col < 160 ? col / 32 : col < 240 ? col / 16 - 10 : col / 4 - 60;
      const std::uint32_t power = Permute(0x1B090301, 81, digit);  // 3^digit in the low byte.
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        out[4 * half + i] = Scaled((block[at + i] * power & 0xFF) * 3, 1, scale, 1);
      }
    }
  }
};

template <>
struct Decoder<Encoding::kTq2_0> {
  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    using namespace decode;
    const Bytes block = BlockOf<Encoding::kTq2_0>(row, group);
    const float scale = FromF16(Half(block + 64));
    const Bytes codes = block + group / 4 % 2 * 32 + 8 * c;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      out[i] = Scaled(Fields<2>(Half(codes + i / 2 * 2), group % 4), i % 2, scale, 1);
    }
  }
};

}  // namespace kimi::cuda
