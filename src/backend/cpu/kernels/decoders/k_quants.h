// Decoders for GGUF's K types and IQ4_XS, whose block is one stripe. src/encoding/ has their
// layouts.
#pragma once

#include "backend/cpu/kernels/decoders/fields.h"
#include "backend/cpu/kernels/decoders/integer_decoder.h"
#include "encoding/codebooks.h"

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

// The head of a Q4_K or Q5_K block has eight 6-bit scales (which = 0) and mins (1).
KIMI_INLINE std::uint64_t SixBitBytes(const std::uint8_t* block, Index which) {
  const std::uint64_t first = Load<std::uint32_t>(block + 4 + 4 * which);
  const std::uint64_t rest = Load<std::uint32_t>(block + 12);
  const std::uint64_t second = (rest >> 4 * which & 0x0F0F0F0F) | (first >> 2 & 0x30303030);
  return (first & 0x3F3F3F3F) | second << 32;
}

struct Q2KDecoder : TwoLevelDecoder<Encoding::kQ2K, CodeSpan{0, 3}, 16, true, 84> {
  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return TwoBitPlane<kChunk>(data + 16);
  }

  KIMI_INLINE TwoLevelScales Scales() const {
    const Shorts16 both = WidenBytes(Load<Bytes16>(data));
    return {HalfAt(data + 80), both & 15, HalfAt(data + 82), both >> 4 & 15};
  }
};

struct Q3KDecoder : TwoLevelDecoder<Encoding::kQ3K, CodeSpan{0, 7}, 16, true, 110> {
  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return TwoBitPlane<kChunk>(data + 32) | OneBitPlane<kChunk, 2>(data);
  }

  // The codes' zero of 4 is given as a min.
  KIMI_INLINE TwoLevelScales Scales() const {
    const auto nibbles = Load<std::uint64_t>(data + 96);
    const std::uint64_t tops = Load<std::uint32_t>(data + 104);
    const auto unpack = [&](int half) KIMI_INLINE_LAMBDA {
      const std::uint64_t low = nibbles >> 4 * half & 0x0F0F0F0F0F0F0F0F;
      const std::uint64_t high =
          (tops >> 4 * half & 0x03030303) | (tops >> (4 * half + 2) & 0x03030303) << 32;
      return low | high << 4;
    };
    const Shorts16 scales = WidenBytes(JoinBytes(unpack(0), unpack(1))) - 32;
    return {HalfAt(data + 108), scales, HalfAt(data + 108) * 4, scales};
  }
};

struct Q4KDecoder : TwoLevelDecoder<Encoding::kQ4K, CodeSpan{0, 15}, 32, true, 144> {
  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return FourBitPlane<kChunk>(data + 16);
  }

  KIMI_INLINE TwoLevelScales Scales() const {
    return {HalfAt(data), WidenBytes(JoinBytes(SixBitBytes(data, 0), 0)), HalfAt(data + 2),
            WidenBytes(JoinBytes(SixBitBytes(data, 1), 0))};
  }
};

// A group of 32 counts as two of 16, to keep its sums small.
struct Q5KDecoder : TwoLevelDecoder<Encoding::kQ5K, CodeSpan{0, 31}, 16, true, 176> {
  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return FourBitPlane<kChunk>(data + 48) | OneBitPlane<kChunk, 4>(data + 16);
  }

  KIMI_INLINE TwoLevelScales Scales() const {
    const auto twice = [&](Index which) KIMI_INLINE_LAMBDA {
      const Bytes16 v = JoinBytes(SixBitBytes(data, which), 0);
      return WidenBytes(
          __builtin_shufflevector(v, v, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7));
    };
    return {HalfAt(data), twice(0), HalfAt(data + 2), twice(1)};
  }
};

struct Q6KDecoder : TwoLevelDecoder<Encoding::kQ6K, CodeSpan{32, 32}, 16, false, 210> {
  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    const auto nibbles = Load<Bytes>(data + Index{kChunk} / 8 * 64 + Index{kChunk} % 4 * 16);
    return Field<4, kChunk / 4 % 2 * 4, 0>(nibbles) | TwoBitPlane<kChunk, 4>(data + 128);
  }

  KIMI_INLINE TwoLevelScales Scales() const {
    return {HalfAt(data + 208), WidenBytes(Load<Bytes16>(data + 192))};
  }
};

struct Iq4XsDecoder : UnitDecoder<Encoding::kIq4Xs, kWholeByte, 136> {
  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    const auto nibbles = [this](Index unit) KIMI_INLINE_LAMBDA { return data + 8 + 16 * unit; };
    return ShuffleChunks(LevelTable<codebooks::kIq4Levels, kByteZero>(),
                         LoadSplitNibbles<kChunk>(nibbles));
  }

  KIMI_INLINE Floats8 Scales() const {
    const Ints8 scales = EightFields<4>(Load<std::uint32_t>(data + 4)) |
                         EightFields<2>(Load<std::uint32_t>(data + 2)) << 4;
    return ToFloats8(scales - 32) * WidenF16(Load<std::uint16_t>(data) - Halves8{});
  }
};

}  // namespace kimi::cpu::KIMI_ISA
