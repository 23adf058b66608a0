// Decoders for GGUF's K types, whose block is one stripe. src/encoding/ has their layouts.
#pragma once

#include "backend/cpu/kernels/decoders/integer_decoder.h"

namespace kimi::cpu::KIMI_ISA {

// Two bits a weight: each 32 bytes hold four units, one in each pair of bits.
template <int kChunk, int kTo = 0>
KIMI_INLINE Bytes TwoBitPlane(const std::uint8_t* plane) {
  return Field<2, kChunk / 2 % 4 * 2, 2, kTo>(LoadRepeated<kChunk>(plane + Index{kChunk} / 8 * 32));
}

// Four bits a weight: each 32 bytes hold two units, one in each nibble.
template <int kChunk>
KIMI_INLINE Bytes FourBitPlane(const std::uint8_t* plane) {
  return Field<4, kChunk / 2 % 2 * 4, 4>(LoadRepeated<kChunk>(plane + Index{kChunk} / 4 * 32));
}

// One bit a weight: 32 bytes hold all eight units.
template <int kChunk, int kTo>
KIMI_INLINE Bytes OneBitPlane(const std::uint8_t* plane) {
  return Field<1, kChunk / 2, 1, kTo>(LoadRepeated<kChunk>(plane));
}

// The head of a Q4_K or Q5_K block: two binary16 factors, then eight 6-bit scales and mins.
KIMI_INLINE Factors<32> SixBitFactors(const std::uint8_t* block) {
  const std::uint64_t rest = Load<std::uint32_t>(block + 12);
  const auto unpack = [&](Index which) KIMI_INLINE_LAMBDA {
    const std::uint64_t first = Load<std::uint32_t>(block + 4 + 4 * which);
    const std::uint64_t second = (rest >> 4 * which & 0x0F0F0F0F) | (first >> 2 & 0x30303030);
    return ToFloats8(WidenBytes((first & 0x3F3F3F3F) | second << 32)) *
           WidenF16(Load<std::uint16_t>(block + 2 * which));
  };
  return {{unpack(0)}, {unpack(1)}};
}

struct Q2KDecoder : IntegerDecoder<Encoding::kQ2K, CodeFormat{2, 16, 0, true}, 256, 84> {
  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return TwoBitPlane<kChunk>(data + 16);
  }

  KIMI_INLINE Factors<16> Scales() const {
    const Ints8 front = WidenBytes(Load<std::uint64_t>(data));
    const Ints8 back = WidenBytes(Load<std::uint64_t>(data + 8));
    const float scale = Half(80);
    const float min = Half(82) / 16;  // The high nibbles are not shifted down.
    return {{ToFloats8(front & 15) * scale, ToFloats8(back & 15) * scale},
            {ToFloats8(front & 240) * min, ToFloats8(back & 240) * min}};
  }
};

struct Q3KDecoder : IntegerDecoder<Encoding::kQ3K, CodeFormat{3, 16, 4, false}, 256, 110> {
  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return TwoBitPlane<kChunk>(data + 32) | OneBitPlane<kChunk, 2>(data);
  }

  KIMI_INLINE Factors<16> Scales() const {
    const auto nibbles = Load<std::uint64_t>(data + 96);
    const std::uint64_t tops = Load<std::uint32_t>(data + 104);
    const auto unpack = [&](int half) KIMI_INLINE_LAMBDA {
      const std::uint64_t low = nibbles >> 4 * half & 0x0F0F0F0F0F0F0F0F;
      const std::uint64_t high =
          (tops >> 4 * half & 0x03030303) | (tops >> (4 * half + 2) & 0x03030303) << 32;
      return ToFloats8(WidenBytes(low | high << 4) - 32) * Half(108);
    };
    return {{unpack(0), unpack(1)}};
  }
};

struct Q4KDecoder : IntegerDecoder<Encoding::kQ4K, CodeFormat{4, 32, 0, true}, 256, 144> {
  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return FourBitPlane<kChunk>(data + 16);
  }
  KIMI_INLINE Factors<32> Scales() const { return SixBitFactors(data); }
};

// The stored codes count from 0. They are centred on 16 to keep sums small, and the min makes up.
struct Q5KDecoder : IntegerDecoder<Encoding::kQ5K, CodeFormat{5, 32, 16, true}, 256, 176> {
  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return FourBitPlane<kChunk>(data + 48) | OneBitPlane<kChunk, 4>(data + 16);
  }

  KIMI_INLINE Factors<32> Scales() const {
    Factors<32> factors = SixBitFactors(data);
    factors.min[0] -= factors.scale[0] * 16;
    return factors;
  }
};

struct Q6KDecoder : IntegerDecoder<Encoding::kQ6K, CodeFormat{6, 16, 32, false}, 256, 210> {
  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    const auto nibbles = Load<Bytes>(data + Index{kChunk} / 8 * 64 + Index{kChunk} % 4 * 16);
    return Field<4, kChunk / 4 % 2 * 4, 0>(nibbles) | TwoBitPlane<kChunk, 4>(data + 128);
  }

  KIMI_INLINE Factors<16> Scales() const {
    const float scale = Half(208);
    return {{ToFloats8(WidenBytes(Load<std::uint64_t>(data + 192))) * scale,
             ToFloats8(WidenBytes(Load<std::uint64_t>(data + 200))) * scale}};
  }
};

}  // namespace kimi::cpu::KIMI_ISA
