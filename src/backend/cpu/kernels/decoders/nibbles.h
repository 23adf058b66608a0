// Decoders for the 4-bit encodings of safetensors checkpoints, with scales as those have them, and
// for GGUF's MXFP4. src/encoding/ has their layouts.
#pragma once

#include "backend/cpu/kernels/decoders/fields.h"
#include "backend/cpu/kernels/decoders/integer_decoder.h"
#include "encoding/codebooks.h"

namespace kimi::cpu::KIMI_ISA {

inline bool HasRowGroups(const Matrix& matrix, ScaleType type, Index cols) {
  const ScaleGrid& grid = matrix.scales;
  return matrix.cols % kUnitCols == 0 && grid.type == type && grid.tile_rows == 1 &&
         grid.tile_cols == cols;
}

// Codes are twice the values.
template <int kZero>
KIMI_INLINE Bytes Fp4Codes(Bytes nibbles) {
  return ShuffleChunks(LevelTable<codebooks::kDoubledFp4, kZero>(), nibbles);
}

// Half of each E8M0 value. NaN becomes infinity.
KIMI_INLINE Floats8 HalvedE8m0(Ints8 exponents) {
  return As<Floats8>(Max(exponents << 23, (1 << 22) - Ints8{})) * 0.5F;
}

struct Int4Decoder : UnitDecoder<Encoding::kInt4, CodeSpan{8, 8}, 128> {
  static constexpr bool kMayBeShort = true;
  static bool Accepts(const Matrix& stored) {
    return IntegerDecoder::Accepts(stored) && HasRowGroups(stored, ScaleType::kBf16, 32);
  }

  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return LoadOrderedNibbles<kChunk>(Units());
  }
  KIMI_INLINE Floats8 Scales() const { return WidenBf16(SeparateScales<Halves8>()); }
};

struct W4A8Decoder : UnitDecoder<Encoding::kW4A8, CodeSpan{8, 8}, 128> {
  static constexpr bool kMayBeShort = true;
  static bool Accepts(const Matrix& stored) {
    return IntegerDecoder::Accepts(stored) && HasRowGroups(stored, ScaleType::kF32, stored.cols);
  }

  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    constexpr auto kOrder =
        Tabulate<std::uint8_t>([](int i) { return (i & 8) + i % 8 / 2 + i % 2 * 4; });
    return ShuffleChunks(LoadOrderedNibbles<kChunk>(Units()), As<Bytes>(kOrder)) ^ 8;
  }
  KIMI_INLINE Floats8 Scales() const {
    return Load<float>(matrix.scales.data + row * matrix.scales.row_bytes) * matrix.factor -
           Floats8{};
  }
};

struct Mxfp4Decoder : UnitDecoder<Encoding::kMxfp4, CodeSpan{16, 12}, 128> {
  static constexpr bool kMayBeShort = true;
  static bool Accepts(const Matrix& stored) {
    return IntegerDecoder::Accepts(stored) && HasRowGroups(stored, ScaleType::kE8m0, 32);
  }

  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return Fp4Codes<16>(LoadOrderedNibbles<kChunk>(Units()));
  }
  KIMI_INLINE Floats8 Scales() const {
    const Shorts16 exponents = WidenBytes(JoinBytes(SeparateScales<std::uint64_t>(), 0));
    return HalvedE8m0(WidenShorts<0>(exponents) & 255);
  }
};

struct Mxfp4BlockDecoder : UnitDecoder<Encoding::kMxfp4Blocks, CodeSpan{16, 12}, 136> {
  static constexpr bool kMayBeShort = true;
  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return Fp4Codes<16>(LoadSplitNibbles<kChunk>(Units(1)));
  }
  KIMI_INLINE Floats8 Scales() const {
    return HalvedE8m0(WidenShorts<0>(ExtendHalves(GatherHalves(Units()))) & 255);
  }
};

struct Nvfp4Decoder : HalfUnitDecoder<Encoding::kNvfp4, CodeSpan{32, 12}, 128> {
  static constexpr bool kMayBeShort = true;
  static bool Accepts(const Matrix& stored) {
    return IntegerDecoder::Accepts(stored) && HasRowGroups(stored, ScaleType::kE4m3, 16);
  }

  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return Fp4Codes<32>(LoadOrderedNibbles<kChunk>(Units()));
  }
  KIMI_INLINE HalfUnitScales Scales() const {
    const Halves16 v = E4m3AsF16(As<Halves16>(WidenBytes(SeparateScales<Bytes16>())));
    const float unit = matrix.factor * (kE4m3InF16 / 2);
    return {WidenF16(__builtin_shufflevector(v, v, 0, 1, 2, 3, 4, 5, 6, 7)) * unit,
            WidenF16(__builtin_shufflevector(v, v, 8, 9, 10, 11, 12, 13, 14, 15)) * unit};
  }
};

}  // namespace kimi::cpu::KIMI_ISA
