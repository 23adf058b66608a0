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

  KIMI_INLINE static int SharingShift(const Matrix& stored) {
    return __builtin_ctzll(stored.scales.tile_cols / kStripeCols);
  }

  template <typename T>
  KIMI_INLINE T Metadata(const std::uint8_t* start, Index row_bytes) const {
    const Index tile = this->stripe >> SharingShift(this->matrix);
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

  // The carrier of each stored code. It begins as the stripe's curve.
  using Prepared = Bytes16;
  KIMI_INLINE void Prepare(Bytes16& table) const {
    const CurveGrid& curves = this->matrix.curves;
    const std::uint32_t a = this->template Metadata<std::uint16_t>(curves.a, curves.row_bytes);
    const std::uint32_t b = this->template Metadata<std::uint16_t>(curves.b, curves.row_bytes);
    Store(&table, a | b << 16);
  }

  // Each lane turns one curve into its table.
  KIMI_INLINE static void Complete(Bytes16* tables) {
    Words v[4];
    Unroll<4>([&](Index i) KIMI_INLINE_LAMBDA { v[i] = Load<Words>(tables + i * kChunks); });
    TransposeChunks(v);
    const auto upper_half = [](Words words) KIMI_INLINE_LAMBDA {
      return As<Floats>(As<Words>(As<Ints>(words) >> 3) & 0x8FFFE000) * 0x1p112F;
    };
    const Floats a = upper_half(v[0] << 16);
    const Floats b = upper_half(v[0]);

    constexpr int kTop = (1 << (kBits - 1)) - 1;
    v[0] = v[1] = Words{};
    v[kTop / 4] |= 127 << 24;
    Unroll<kTop - 1>([&](int i) KIMI_INLINE_LAMBDA {
      const int code = i + 1;
      const Floats carrier =
          Min(Splat(127.0F), Max(Splat(-127.0F), UnroundedCarrier(kTop, code, a, b)));
      v[code / 4] |= (As<Words>(carrier + 0x1.8p23F) & 255) << code % 4 * 8;
    });
    v[2] = As<Words>(-As<Bytes>(v[0]));
    v[3] = As<Words>(-As<Bytes>(v[1]));

    // A chunk now gets the carriers of codes from 0 up, and from byte 8 their negatives.
    TransposeChunks(v);
    constexpr auto kOrder = Tabulate<std::uint8_t>([](int i) {
      const int raw = i % (1 << kBits);
      return raw <= kTop ? raw : 8 + ((1 << kBits) - raw) % (kTop + 1);
    });
    Unroll<4>([&](Index i) KIMI_INLINE_LAMBDA {
      Store(tables + i * kChunks, ShuffleChunks(As<Bytes>(v[i]), As<Bytes>(kOrder)) ^ kByteZero);
    });
  }

  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return LookUpFields<kBits, kChunk>(LoadWindow(&Ready(*this)), this->data);
  }
  KIMI_INLINE float Scales() const { return this->Largest() * (1.0F / 127); }
};

// Any other Cubic matrix whose groups are whole units, through the scalar decoder.
struct AnyCubicDecoder : UnitDecoder<Encoding::kCubic8, kWholeByte, 0> {
  static constexpr bool kMayBeShort = true;
  static constexpr bool kIsExact = false;

  static bool Accepts(const Matrix& stored) {
    return CubicBits(stored.encoding) > 0 && stored.cols % kUnitCols == 0 &&
           stored.scales.tile_cols % kUnitCols == 0;
  }

  struct Prepared {
    std::int8_t codes[kStripeCols];
    float scales[kStripeUnits];
  };

  __attribute__((noinline)) void Prepare(Prepared& out) const {
    out = {};
    const Index first = stripe * kStripeCols;
    DecodeCarriers(matrix, row, first, {out.codes, out.codes + units * kUnitCols});
    for (int unit = 0; unit < units; ++unit) {
      out.scales[unit] = CubicTileAt(matrix, row, first + unit * kUnitCols).scale / 127;
    }
  }

  template <int kChunk>
  KIMI_INLINE Bytes Codes() const {
    return Load<Bytes>(Ready(*this).codes + Index{16} * kChunk) ^ kByteZero;
  }
  KIMI_INLINE Floats8 Scales() const { return Load<Floats8>(Ready(*this).scales); }
};

}  // namespace kimi::cpu::KIMI_ISA
