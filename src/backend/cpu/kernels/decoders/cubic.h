// Decoders for Cubic, which give its 8-bit carriers; see encoding/cubic.h.
#pragma once

#include "backend/cpu/kernels/decoders/fields.h"
#include "backend/cpu/kernels/decoders/integer_decoder.h"
#include "encoding/cubic.h"

namespace kimi::cpu::KIMI_ISA {

// As in the published checkpoint: float metadata for groups of whole stripes in one row.
template <int kBits>
struct CubicDecoder
    : StripeDecoder<CubicEncoding(kBits), kBits == 2 ? CodeSpan{1, 1} : kWholeByte, 32 * kBits> {
  static constexpr bool kIsExact = kBits == 2;

  static bool Accepts(const Matrix& stored) {
    const ScaleGrid& grid = stored.scales;
    return stored.encoding == CubicEncoding(kBits) && stored.cols % kStripeCols == 0 &&
           grid.type == ScaleType::kF32 && grid.tile_rows == 1 && grid.tile_cols >= kStripeCols &&
           (grid.tile_cols & (grid.tile_cols - 1)) == 0;
  }

  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return LookUpFields<kBits, kChunk>(carriers, this->data);
  }

  KIMI_INLINE float Scales() const {
    const ScaleGrid& grid = this->matrix.scales;
    return Metadata<float>(grid.data, grid.row_bytes) * (kBits == 2 ? 1 : 1.0F / 127);
  }

  template <typename T>
  KIMI_INLINE T Metadata(const std::uint8_t* start, Index row_bytes) const {
    const Index tile = this->stripe >> __builtin_ctzll(this->matrix.scales.tile_cols / kStripeCols);
    const std::uint8_t* at = start + this->row * row_bytes + tile * sizeof(T);
    Prefetch<1>(AddressOf(at) + 512);
    return Load<T>(at);
  }

  KIMI_INLINE Bytes Carriers() const {
    if constexpr (kBits == 2) {
      return LevelTable<std::array{0, 1, 0, -1}, 1>();
    } else {
      const CurveGrid& curves = this->matrix.curves;
      const Floats8 a = WidenF16(Metadata<std::uint16_t>(curves.a, curves.row_bytes) - Halves8{});
      const Floats8 b = WidenF16(Metadata<std::uint16_t>(curves.b, curves.row_bytes) - Halves8{});
      constexpr int kHalf = 1 << (kBits - 1);
      constexpr Floats8 kT = Floats8{0, 1, 2, 3, 4, 5, 6, 7} / float{kHalf - 1};
      // Some curves put a level on a tie, so each step must round as in CubicTile::Level().
      const Floats8 levels = kT * (a + Rounded(kT * (b + Rounded(kT * (1 - a - b)))));
      const Bytes magnitudes =
          RepeatAsBytes(RoundToInts(Max(Min(levels * 127, 127 - Floats8{}), -127 - Floats8{})));
      // In each chunk, eight carriers and then their negatives.
      constexpr auto kBack = Tabulate<std::uint8_t>([](int i) { return i % 16 < 8 ? 0 : 255; });
      constexpr auto kOrder = Tabulate<std::uint8_t>([](int i) {
        const int raw = i % (2 * kHalf);
        return raw < kHalf ? raw : raw == kHalf ? 0 : 8 + 2 * kHalf - raw;
      });
      const Bytes both = (magnitudes ^ As<Bytes>(kBack)) - As<Bytes>(kBack);
      return ShuffleChunks(both, As<Bytes>(kOrder)) ^ kByteZero;
    }
  }

  Bytes carriers = Carriers();
};

// Any other Cubic matrix whose groups are whole units, through the scalar decoder.
struct AnyCubicDecoder : UnitDecoder<Encoding::kCubic8, kWholeByte, 0> {
  static constexpr bool kMayBeShort = true;
  static constexpr bool kIsExact = false;

  static bool Accepts(const Matrix& stored) {
    return CubicBits(stored.encoding) > 0 && stored.cols % kUnitCols == 0 &&
           stored.scales.tile_cols % kUnitCols == 0;
  }

  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return Load<Bytes>(unpacked.codes + Index{16} * kChunk) ^ kByteZero;
  }
  KIMI_INLINE Floats8 Scales() const { return Load<Floats8>(unpacked.scales); }

  struct Unpacked {
    std::int8_t codes[kStripeCols];
    float scales[kStripeUnits];
  };

  __attribute__((noinline)) Unpacked Unpack() const {
    Unpacked out{};
    const Index first = stripe * kStripeCols;
    DecodeCarriers(matrix, row, first, {out.codes, out.codes + units * kUnitCols});
    for (int unit = 0; unit < units; ++unit) {
      out.scales[unit] = CubicTileAt(matrix, row, first + unit * kUnitCols).scale / 127;
    }
    return out;
  }

  Unpacked unpacked = Unpack();
};

}  // namespace kimi::cpu::KIMI_ISA
