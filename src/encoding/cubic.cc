#include "encoding/cubic.h"

#include <algorithm>
#include <cmath>

namespace kimi {
namespace {

float HalfAt(const std::uint8_t* halves, Index i) {
  return F16ToFloat(LoadUnaligned<std::uint16_t>(halves + 2 * i));
}

// To the nearest binary16, ties to even.
float RoundToHalf(float value) {
  if (!std::isfinite(value) || value == 0) return value;
  const float step = std::ldexp(1.0F, std::max(std::ilogb(value), -14) - 10);
  const float rounded = std::nearbyint(value / step) * step;
  return std::abs(rounded) <= 65504 ? rounded : rounded * std::numeric_limits<float>::infinity();
}

int RawCode(const std::uint8_t* row, int bits, Index col) {
  const std::uint8_t* at = row + col * bits / 8;
  const int shift = static_cast<int>(col * bits % 8);
  const int window = shift + bits > 8 ? at[0] | at[1] << 8 : at[0];
  return window >> shift & ((1 << bits) - 1);
}

int SignedCode(int bits, int raw) {
  if (bits == 1) return 2 * raw - 1;
  const int half = 1 << (bits - 1);
  return raw == half ? 0 : (raw ^ half) - half;
}

// Writes value(tile, top, code) for each weight, with its sign. `code` is a magnitude up to `top`.
template <typename T, typename Value>
void DecodeWith(const Matrix& matrix, Index row, Index first_col, std::span<T> out,
                const Value& value) {
  const int bits = CubicBits(matrix.encoding);
  const int top = std::max((1 << (bits - 1)) - 1, 1);
  const Index width = matrix.scales.tile_cols;
  const std::uint8_t* codes = matrix.Row(row);
  const Index last = first_col + std::ssize(out);
  for (Index col = first_col; col < last;) {
    const CubicTile tile = CubicTileAt(matrix, row, col);
    const Index end = std::min((col / width + 1) * width, last);
    const auto value_of = [&](int raw) {
      const int code = SignedCode(bits, raw);
      const T magnitude = value(tile, top, std::abs(code));
      return static_cast<T>(code < 0 ? -magnitude : magnitude);
    };
    if (end - col <= 1 << bits) {
      for (; col < end; ++col) out[col - first_col] = value_of(RawCode(codes, bits, col));
    } else {
      T table[256];
      for (int raw = 0; raw < 1 << bits; ++raw) table[raw] = value_of(raw);
      for (; col < end; ++col) out[col - first_col] = table[RawCode(codes, bits, col)];
    }
  }
}

}  // namespace

CubicTile CubicTileAt(const Matrix& matrix, Index row, Index col) {
  const ScaleGrid& grid = matrix.scales;
  const CurveGrid& curves = matrix.curves;
  const Index tile = col / grid.tile_cols;
  const std::uint8_t* stored = grid.Row(row) + tile * ScaleBytesOf(grid.type);
  const float scale = ReadScale(grid.type, stored) * matrix.factor;
  const Index offset = grid.TileRow(row) * curves.row_bytes;
  if (grid.type == ScaleType::kI8) {
    const auto nibble = [&](int shift) {
      return static_cast<float>(((curves.a[offset + tile] >> shift & 15) ^ 8) - 8);
    };
    return {scale, RoundToHalf(1 + nibble(0) * curves.a_step),
            RoundToHalf(nibble(4) * curves.b_step)};
  }
  const Index curve = grid.type == ScaleType::kE5m9 ? stored[1] >> 6 : tile;
  return {scale, HalfAt(curves.a + offset, curve), HalfAt(curves.b + offset, curve)};
}

void DecodeCubic(const Matrix& matrix, Index row, Index first_col, std::span<float> out) {
  DecodeWith(matrix, row, first_col, out, [](const CubicTile& tile, int top, int code) {
    const auto [scale, a, b] = tile;
    const float t = static_cast<float>(code) / static_cast<float>(top);
    return scale * (top == 1 ? t : t * (a + t * (b + t * (1 - a - b))));
  });
}

void DecodeCarriers(const Matrix& matrix, Index row, Index first_col, std::span<std::int8_t> out) {
  DecodeWith(matrix, row, first_col, out, [](const CubicTile& tile, int top, int code) {
    if (code == 0 || code == top) return static_cast<std::int8_t>(code / top * 127);
    const float carrier = UnroundedCarrier(top, code, tile.a, tile.b);
    return static_cast<std::int8_t>(std::nearbyint(std::fmax(std::fmin(carrier, 127), -127)));
  });
}

}  // namespace kimi
