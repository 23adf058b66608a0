// The decoder of each weight encoding. All kernels share them.
//
// Four lanes decode a group of 32 columns, in the order that Layout::run gives. Values() returns
// lane c's eight exactly, before any separate scale. `row` is in global or shared memory, aligned
// to 4 bytes or to Layout::lane_bytes. Decoders keep no state: where a loop over groups is
// unrolled, the compiler shares their loads and folds their offsets.
//
// A decoder may add Fragment(), a quicker way to the same values, scaled and rounded to bf16.
#pragma once

#include <type_traits>

#include "cuda/kernels/layout.h"
#include "cuda/kernels/ptx.cuh"

namespace kimi::cuda {

using Bytes = const std::uint8_t*;
using Octet = float[8];

namespace decode {

inline constexpr std::uint32_t kEachByte = 0x01010101;

__device__ inline std::uint32_t Word(Bytes at) {
  return *reinterpret_cast<const std::uint32_t*>(at);
}
__device__ inline std::uint32_t Half(Bytes at) {
  return *reinterpret_cast<const std::uint16_t*>(at);
}

// Word `c` from `offset`, which is only known to be even.
__device__ inline std::uint32_t Word(Bytes row, int offset, int c) {
  const Bytes at = row + offset + 4 * c;
  return offset % 4 == 0 ? Word(at) : Permute(Half(at), Half(at + 2), 0x5410);
}

// Field `position`, of `kBits` bits, of each byte, moved to bit `kTo` of that byte.
template <int kBits, int kTo = 0>
__device__ inline std::uint32_t Fields(std::uint32_t word, int position) {
  const int from = kBits * position;
  return (from >= kTo ? word >> (from - kTo) : word << (kTo - from)) &
         (((1U << kBits) - 1) << kTo) * kEachByte;
}

// 128 plus byte `i`, which is below 128, made by placing it in a mantissa. The instruction that
// converts integers is several times slower.
__device__ inline float Plus128(std::uint32_t codes, int i) {
  return __uint_as_float(Permute(codes, 0x43000000, 0x7044 | i << 8));
}

// unit * (byte i - zero). Exact for a `unit` of up to 18 significant bits.
__device__ inline float Scaled(std::uint32_t codes, int i, float unit, float zero = 0) {
  return fmaf(Plus128(codes, i), unit, -(128 + zero) * unit);
}

// unit * signed byte i. Exact for a `unit` of up to 15 significant bits.
__device__ inline float ScaledSigned(std::uint32_t codes, int i, float unit) {
  const float biased = __uint_as_float(Permute(codes ^ 0x80808080, 0x47000000, 0x7404 | i << 4));
  return fmaf(biased, unit, -(32768.0F + 128) * unit);
}

__device__ inline void Symmetric(std::uint32_t codes, float scale, float zero, float* out) {
#pragma unroll
  for (int i = 0; i < 4; ++i) out[i] = Scaled(codes, i, scale, zero);
}

__device__ inline void WithMinimum(std::uint32_t codes, float scale, float minimum, float* out) {
#pragma unroll
  for (int i = 0; i < 4; ++i) out[i] = fmaf(Plus128(codes, i) - 128, scale, -minimum);
}

// In the types with blocks of 256: lane c's fields for half `half` of group `j`, where each run of
// 32 bytes holds one group in each of its fields.
template <int kBits, int kTo = 0>
__device__ inline std::uint32_t Striped(Bytes bytes, int j, int half, int c) {
  constexpr int kFields = 8 / kBits;
  return Fields<kBits, kTo>(Word(bytes + j / kFields * 32 + 16 * half + 4 * c), j % kFields);
}

template <Encoding kOf>
__device__ inline Bytes BlockOf(Bytes row, int group) {
  return row + group / 8 * LayoutOf(kOf).block_bytes;
}

}  // namespace decode

template <Encoding>
struct Decoder;

template <>
struct Decoder<Encoding::kF32> {
  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    const float4 low = reinterpret_cast<const float4*>(row)[8 * group + c];
    const float4 high = reinterpret_cast<const float4*>(row)[8 * group + 4 + c];
    out[0] = low.x, out[1] = low.y, out[2] = low.z, out[3] = low.w;
    out[4] = high.x, out[5] = high.y, out[6] = high.z, out[7] = high.w;
  }
};

template <>
struct Decoder<Encoding::kF16> {
  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    const uint4 bits = reinterpret_cast<const uint4*>(row)[4 * group + c];
    const std::uint32_t pairs[] = {bits.x, bits.y, bits.z, bits.w};
#pragma unroll
    for (int i = 0; i < 8; ++i) out[i] = FromF16(pairs[i / 2] >> 16 * (i % 2));
  }
};

template <>
struct Decoder<Encoding::kBf16> {
  __device__ static uint4 Fragment(Bytes row, Bytes /*scales*/, int group, int c) {
    return reinterpret_cast<const uint4*>(row)[4 * group + c];
  }

  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    const uint4 bits = Fragment(row, nullptr, group, c);
    const std::uint32_t pairs[] = {bits.x, bits.y, bits.z, bits.w};
#pragma unroll
    for (int i = 0; i < 8; ++i)
      out[i] = i % 2 == 0 ? LowBf16(pairs[i / 2]) : HighBf16(pairs[i / 2]);
  }
};

template <>
struct Decoder<Encoding::kFp8> {
  // Placed in a binary16, whose bias is 8 more, normal and subnormal values both shrink by 2^8.
  __device__ static void Times(float factor, Bytes row, int group, int c, Octet& out) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const std::uint32_t codes = decode::Word(row + 32 * group + 16 * (i / 2) + 4 * c);
      const std::uint32_t widened = Permute(codes, 0, i % 2 == 0 ? 0x9180 : 0xB3A2);
      const std::uint32_t finite = widened << 7 & 0xBF80BF80;
      // Only the code for NaN carries into the exponent's top bit.
      const std::uint32_t pair = MaskAndSet(finite + 0x00800080, 0x40004000, finite);
      out[2 * i] = FromF16(pair) * (256 * factor);
      out[2 * i + 1] = FromF16(pair >> 16) * (256 * factor);
    }
  }

  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    Times(1, row, group, c, out);
  }

  __device__ static uint4 Fragment(Bytes row, Bytes scales, int group, int c) {
    Octet values;
    Times(__uint_as_float(decode::Word(scales + group / 4 * 4)), row, group, c, values);
    return PackBf16(values);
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
    constexpr std::uint32_t kOne = 0x3F803F80;
    constexpr std::uint32_t kMinus136 = 0xC308C308;
    constexpr std::uint32_t kMinusZero = 0x80008000;
    const std::uint32_t word = decode::Word(row + 16 * group + 4 * c);
    const std::uint32_t scale =
        Permute(decode::Word(scales + group / 2 * 4), 0, group % 2 == 0 ? 0x1010 : 0x3232);
    const auto pair = [&](int i) {
      const std::uint32_t nibbles = Permute(word, word >> 4, i | (4 + i) << 8);
      const std::uint32_t biased = MaskAndSet(nibbles, 0x000F000F, 0x43004300);
      return FmaBf16(FmaBf16(biased, kOne, kMinus136), scale, kMinusZero);
    };
    return {pair(0), pair(1), pair(2), pair(3)};
  }
};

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
struct Decoder<Encoding::kQ5_0> {
  __device__ static void Values(Bytes row, int group, int c, Octet& out) {
    using namespace decode;
    constexpr std::uint32_t kSpread = 0x02040810;  // Moves bit i to bit 4 of byte i.
    const float scale = FromF16(Half(row + 22 * group));
    const std::uint32_t nibbles = Word(row, 22 * group + 6, c);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const std::uint32_t bits = Half(row + 22 * group + 2 + 2 * half) >> 4 * c & 15;
      const std::uint32_t codes = MaskAndSet(bits * kSpread, 0x10101010, Fields<4>(nibbles, half));
      Symmetric(codes, scale, 16, out + 4 * half);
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

// Calls `visit` with the encoding as a compile-time constant, from the host or from a kernel.
#pragma nv_exec_check_disable
template <int kFrom = 0, typename Visit>
__host__ __device__ __forceinline__ void WithEncoding(Encoding encoding, const Visit& visit) {
  constexpr auto kThis = static_cast<Encoding>(kFrom);
  if constexpr (LayoutOf(kThis).block_cols != 0) {
    if (encoding == kThis) return visit(std::integral_constant<Encoding, kThis>());
    WithEncoding<kFrom + 1>(encoding, visit);
  }
}

// Lane c's eight weights of a group as bf16. `scales` are the separate ones, from group 0 on.
template <Encoding kOf>
__device__ inline uint4 Fragment(Bytes row, Bytes scales, int group, int c) {
  if constexpr (requires { Decoder<kOf>::Fragment(row, scales, group, c); }) {
    return Decoder<kOf>::Fragment(row, scales, group, c);
  } else {
    Octet values;
    Decoder<kOf>::Values(row, group, c, values);
    return PackBf16(values);
  }
}

}  // namespace kimi::cuda
