// Decoders for Cubic, which give its 8-bit carriers; see encoding/cubic.h.
#pragma once

#include "backend/cpu/kernels/decoders/fields.h"
#include "backend/cpu/kernels/decoders/integer_decoder.h"
#include "encoding/cubic.h"

namespace kimi::cpu::KIMI_ISA {

// As in the published checkpoint: float metadata for groups of whole stripes in one row.
template <int kBits, CodeSpan kSpan>
struct PublishedCubic : StripeDecoder<CubicEncoding(kBits), kSpan, 32 * kBits> {
  static bool Accepts(const Matrix& stored) {
    const ScaleGrid& grid = stored.scales;
    return stored.encoding == CubicEncoding(kBits) && stored.cols % kStripeCols == 0 &&
           grid.type == ScaleType::kF32 && grid.tile_rows == 1 && grid.tile_cols >= kStripeCols &&
           (grid.tile_cols & (grid.tile_cols - 1)) == 0;
  }

  template <typename T>
  KIMI_INLINE T Metadata(const std::uint8_t* start, Index row_bytes) const {
    const Index tile = this->stripe >> __builtin_ctzll(this->matrix.scales.tile_cols / kStripeCols);
    const std::uint8_t* at = start + this->row * row_bytes + tile * sizeof(T);
    Prefetch<1>(AddressOf(at) + 512);
    return Load<T>(at);
  }

  KIMI_INLINE float Largest() const {
    return Metadata<float>(this->matrix.scales.data, this->matrix.scales.row_bytes);
  }
};

// Two bits are ternary, whatever the curve.
struct Cubic2Decoder : PublishedCubic<2, CodeSpan{1, 1}> {
  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return LookUpFields<2, kChunk>(LevelTable<std::array{0, 1, 0, -1}, 1>(), data);
  }
  KIMI_INLINE float Scales() const { return Largest(); }
};

template <int kBits>
struct CubicDecoder : PublishedCubic<kBits, kWholeByte> {
  static constexpr bool kIsExact = false;

  // The carrier of each stored code.
  KIMI_INLINE void Prepare(Bytes16& carriers) const {
    const CurveGrid& curves = this->matrix.curves;
    const auto read = [&](const std::uint8_t* start) KIMI_INLINE_LAMBDA {
      return WidenF16(this->template Metadata<std::uint16_t>(start, curves.row_bytes) - Halves8{});
    };
    const Floats8 a = read(curves.a);
    const Floats8 b = read(curves.b);
    constexpr Floats8 kT = Floats8{0, 1, 2, 3, 4, 5, 6, 7} / float{(1 << (kBits - 1)) - 1};
    // Some curves put a level on a tie, so each step must round as in CubicTile::Level().
    const Floats8 levels = kT * (a + Rounded(kT * (b + Rounded(kT * (1 - a - b)))));
    const Bytes16 up = Max(SaturateToBytes(RoundToInts(levels * 127)), -127 - Bytes16{});
    if constexpr (kBits == 3) {
      carriers = __builtin_shufflevector(up, -up, 0, 1, 2, 3, 0, 19, 18, 17, 0, 0, 0, 0, 0, 0, 0, 0);
    } else {
      carriers =
          __builtin_shufflevector(up, -up, 0, 1, 2, 3, 4, 5, 6, 7, 0, 23, 22, 21, 20, 19, 18, 17);
    }
    carriers ^= As<std::int8_t>(kByteZero);
  }

  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return LookUpFields<kBits, kChunk>(LoadWindow(prepared), this->data);
  }
  KIMI_INLINE float Scales() const { return this->Largest() * (1.0F / 127); }

  const Bytes16* prepared;
};

// Any other Cubic matrix whose groups are whole units, through the scalar decoder.
struct AnyCubicDecoder : UnitDecoder<Encoding::kCubic8, kWholeByte, 0> {
  static constexpr bool kMayBeShort = true;
  static constexpr bool kIsExact = false;

  static bool Accepts(const Matrix& stored) {
    return CubicBits(stored.encoding) > 0 && stored.cols % kUnitCols == 0 &&
           stored.scales.tile_cols % kUnitCols == 0;
  }

  struct Unpacked {
    std::int8_t codes[kStripeCols];
    float scales[kStripeUnits];
  };

  __attribute__((noinline)) void Prepare(Unpacked& out) const {
    out = {};
    const Index first = stripe * kStripeCols;
    DecodeCarriers(matrix, row, first, {out.codes, out.codes + units * kUnitCols});
    for (int unit = 0; unit < units; ++unit) {
      out.scales[unit] = CubicTileAt(matrix, row, first + unit * kUnitCols).scale / 127;
    }
  }

  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return Load<Bytes>(prepared->codes + Index{16} * kChunk) ^ kByteZero;
  }
  KIMI_INLINE Floats8 Scales() const { return Load<Floats8>(prepared->scales); }

  const Unpacked* prepared;
};

}  // namespace kimi::cpu::KIMI_ISA
