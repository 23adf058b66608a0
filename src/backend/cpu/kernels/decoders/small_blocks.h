// Decoders for encodings with one scale for every 32 weights. src/encoding/ has their layouts.
#pragma once

#include "backend/cpu/kernels/decoders/integer_decoder.h"

namespace kimi::cpu::KIMI_ISA {

struct Q4_0Decoder : UnitDecoder<Encoding::kQ4_0, 4, 8, 18> {
  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return LoadSplitNibbles<kChunk>([&](int unit) KIMI_INLINE_LAMBDA { return Block(unit) + 2; });
  }
  KIMI_INLINE Floats8 Scales() const { return BlockScales(); }
};

struct Q5_0Decoder : UnitDecoder<Encoding::kQ5_0, 5, 16, 22> {
  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return LoadSplitNibbles<kChunk>([&](int unit) KIMI_INLINE_LAMBDA { return Block(unit) + 6; }) |
           (LoadBitMasks<kChunk>([&](int unit) KIMI_INLINE_LAMBDA { return Block(unit) + 2; }) &
            16);
  }
  KIMI_INLINE Floats8 Scales() const { return BlockScales(); }
};

inline constexpr std::uint8_t kByteZero = kSignedByteCodes ? 0 : 128;

struct Q8_0Decoder : UnitDecoder<Encoding::kQ8_0, 8, kByteZero, 34> {
  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return LoadUnits<kChunk>([&](int unit) KIMI_INLINE_LAMBDA { return Block(unit) + 2; }) ^
           kByteZero;
  }
  KIMI_INLINE Floats8 Scales() const { return BlockScales(); }
};

// INT4 as Moonshot publishes it: groups of 32 with BF16 scales.
struct Int4Decoder : UnitDecoder<Encoding::kInt4, 4, 8, 16> {
  static bool Accepts(const Matrix& matrix) {
    const ScaleGrid& scales = matrix.scales;
    return matrix.encoding == Encoding::kInt4 && matrix.cols % 32 == 0 && scales.tile_rows == 1 &&
           scales.tile_cols == 32 && scales.type == ScaleType::kBf16;
  }

  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return LoadOrderedNibbles<kChunk>([&](int unit) KIMI_INLINE_LAMBDA { return Block(unit); });
  }

  KIMI_INLINE Floats8 Scales() const {
    const std::uint8_t* scales = row_scales + stripe * 16;
    Prefetch<16>(AddressOf(scales) + kPrefetchBytes / 8);
    Halves8 bits{};
    std::memcpy(&bits, scales, units * sizeof(std::uint16_t));
    return WidenBf16(bits);
  }
};

}  // namespace kimi::cpu::KIMI_ISA
