// Kernels that pass once or twice over a row of float32 activations.
#include "backend/cpu/kernels/entry_points.h"
#include "backend/cpu/kernels/prefetch.h"

namespace kimi::cpu::KIMI_ISA {

void RmsNormRow(const Matrix& weight, float epsilon, const float* x, float* out) {
  const Index width = weight.cols;
  Floats squares{};
  Index i = 0;
  for (; i + kLanes <= width; i += kLanes) squares += Load<Floats>(x + i) * Load<Floats>(x + i);
  float total = Sum(squares);
  for (; i < width; ++i) total += x[i] * x[i];
  // A total that overflowed would scale the row to zeros and hide the fault.
  const float scale = total <= __FLT_MAX__
                          ? 1 / __builtin_sqrtf(total / static_cast<float>(width) + epsilon)
                          : __builtin_nanf("");

  constexpr Index kBlockCols = 1024;
  alignas(64) float weights[kBlockCols];
  for (Index col = 0; col < width; col += kBlockCols) {
    const Index count = Min(kBlockCols, width - col);
    DecodeFloats(weight, 0, col, count, weights);
    for (i = 0; i + kLanes <= count; i += kLanes) {
      Store(out + col + i, Load<Floats>(x + col + i) * scale * Load<Floats>(weights + i));
    }
    for (; i < count; ++i) out[col + i] = x[col + i] * scale * weights[i];
  }
}

void SwiGlu(float* gate, const float* up, Index rows, Index cols) {
  for (Index row = 0; row < rows; ++row, gate += kTileCols, up += kTileCols) {
    for (Index i = 0; i < cols; i += kLanes) {
      const auto g = Load<Floats>(gate + i);
      Store(gate + i, g / (1.0F + Exp(-g)) * Load<Floats>(up + i));
    }
  }
}

void WriteTile(const TileOutput& output) {
  constexpr Index kRowsAhead = 8;  // Rows of `out` are far apart, and seldom in a near cache.
  const TileOutput o = output;
  const auto row = [&](Index i) { return o.out + (o.indices ? o.indices[i] : i) * o.out_stride; };
  for (Index i = -kRowsAhead; i < o.rows; ++i) {
    for (Index col = 0; i + kRowsAhead < o.rows && col < o.cols; col += 16) {
      Prefetch<64>(AddressOf(row(i + kRowsAhead) + col));
    }
    if (i < 0) continue;
    const float* from = o.tile + i * kTileCols;
    if (o.accumulate) {
      AddScaled(row(i), o.factors ? o.factors[i] : 1, from, o.cols);
    } else {
      std::memcpy(row(i), from, BytesOf<float>(o.cols));
    }
  }
}

void AddScaled(float* out, float scale, const float* x, Index count) {
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    Store(out + i, Load<Floats>(out + i) + Load<Floats>(x + i) * scale);
  }
  // Lanes again, so that a value is rounded the same wherever in a tile it falls.
  for (; i < count; ++i) out[i] = (Splat(out[i]) + Splat(x[i]) * scale)[0];
}

}  // namespace kimi::cpu::KIMI_ISA
