// Decoders for GGUF's blocks of 32 weights. src/encoding/ has their layouts.
#pragma once

#include "backend/cpu/kernels/decoders/fields.h"
#include "backend/cpu/kernels/decoders/integer_decoder.h"
#include "encoding/codebooks.h"

namespace kimi::cpu::KIMI_ISA {

// The binary16 values at address(0) to address(7).
template <typename Address>
KIMI_INLINE Floats8 GatherF16(const Address& address) {
  return WidenF16(GatherHalves(address));
}

// Four bytes of fifth bits, then the nibbles.
template <int kChunk, typename Address>
KIMI_INLINE Bytes FiveBitCodes(const Address& address) {
  return LoadSplitNibbles<kChunk>([&](int unit) KIMI_INLINE_LAMBDA { return address(unit) + 4; }) |
         (LoadBitMasks<kChunk>(address) & 16);
}

struct Q4_0Decoder : UnitDecoder<Encoding::kQ4_0, CodeSpan{8, 8}, 144> {
  static constexpr bool kMayBeShort = true;
  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return LoadSplitNibbles<kChunk>(Units(2));
  }
  KIMI_INLINE Floats8 Scales() const { return GatherF16(Units()); }
};

struct Q4_1Decoder : UnitDecoder<Encoding::kQ4_1, CodeSpan{0, 15}, 160, true> {
  static constexpr bool kMayBeShort = true;
  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return LoadSplitNibbles<kChunk>(Units(4));
  }
  KIMI_INLINE Floats8 Scales() const { return GatherF16(Units()); }
  KIMI_INLINE Floats8 Mins() const { return -GatherF16(Units(2)); }
};

struct Q5_0Decoder : UnitDecoder<Encoding::kQ5_0, CodeSpan{16, 16}, 176> {
  static constexpr bool kMayBeShort = true;
  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return FiveBitCodes<kChunk>(Units(2));
  }
  KIMI_INLINE Floats8 Scales() const { return GatherF16(Units()); }
};

struct Q5_1Decoder : UnitDecoder<Encoding::kQ5_1, CodeSpan{0, 31}, 192, true> {
  static constexpr bool kMayBeShort = true;
  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return FiveBitCodes<kChunk>(Units(4));
  }
  KIMI_INLINE Floats8 Scales() const { return GatherF16(Units()); }
  KIMI_INLINE Floats8 Mins() const { return -GatherF16(Units(2)); }
};

struct Q8_0Decoder : UnitDecoder<Encoding::kQ8_0, kWholeByte, 272> {
  static constexpr bool kMayBeShort = true;
  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return LoadUnits<kChunk>(Units(2)) ^ kByteZero;
  }
  KIMI_INLINE Floats8 Scales() const { return GatherF16(Units()); }
};

struct Iq4NlDecoder : UnitDecoder<Encoding::kIq4Nl, kWholeByte, 144> {
  static constexpr bool kMayBeShort = true;
  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return ShuffleChunks(LevelTable<codebooks::kIq4Levels, kByteZero>(),
                         LoadSplitNibbles<kChunk>(Units(2)));
  }
  KIMI_INLINE Floats8 Scales() const { return GatherF16(Units()); }
};

}  // namespace kimi::cpu::KIMI_ISA
