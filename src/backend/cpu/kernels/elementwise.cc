// Kernels that pass once or twice over a row of float32 activations.
#include "backend/cpu/kernels/entry_points.h"
#include "backend/cpu/kernels/prefetch.h"

namespace kimi::cpu::KIMI_ISA {

namespace {

float Dot(const float* a, const float* b, Index count) {
  Floats sums[4] = {};
  Index i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    Unroll<4>([&](auto v) KIMI_INLINE_LAMBDA {
      sums[v] += Load<Floats>(a + i + v * kLanes) * Load<Floats>(b + i + v * kLanes);
    });
  }
  float total = Sum(sums[0] + sums[1] + (sums[2] + sums[3]));
  for (; i < count; ++i) total += a[i] * b[i];
  return total;
}

// x = combine(x, y), on vectors.
template <typename Combine>
KIMI_INLINE void CombineRows(float* x, const float* y, Index count, const Combine& combine) {
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    Store(x + i, combine(Load<Floats>(x + i), Load<Floats>(y + i)));
  }
  // Lanes again, so that a value is rounded the same wherever in a row it falls.
  for (; i < count; ++i) x[i] = combine(Splat(x[i]), Splat(y[i]))[0];
}

}  // namespace

float InverseRms(const float* x, Index width, float epsilon) {
  const float total = Dot(x, x, width);
  // A total that overflowed would scale the row to zeros and hide the fault.
  return total <= __FLT_MAX__ ? 1 / __builtin_sqrtf(total / static_cast<float>(width) + epsilon)
                              : __builtin_nanf("");
}

void RmsNormRow(const Matrix& weight, float epsilon, const float* x, float* out) {
  const Index width = weight.cols;
  const float scale = InverseRms(x, width, epsilon);
  constexpr Index kBlockCols = 1024;
  alignas(64) float weights[kBlockCols];
  for (Index col = 0; col < width; col += kBlockCols) {
    const Index count = Min(kBlockCols, width - col);
    DecodeFloats(weight, 0, col, count, weights);
    Index i = 0;
    for (; i + kLanes <= count; i += kLanes) {
      Store(out + col + i, Load<Floats>(x + col + i) * scale * Load<Floats>(weights + i));
    }
    for (; i < count; ++i) out[col + i] = x[col + i] * scale * weights[i];
  }
}

// `out` is the mix of the streams so far, so each is fetched once.
void MixStreamsRow(const MixStreamsArgs& args, const float* scorer, Index row) {
  const Index width = args.scorer.projection.cols;
  float* out = args.out + row * width;
  std::memset(out, 0, BytesOf<float>(width));
  float peak = -__FLT_MAX__;
  float total = 0;
  for (Index i = 0; i < args.count; ++i) {
    const float* stream = args.streams + i * args.stride + row * width;
    const float score = Dot(scorer, stream, width) * InverseRms(stream, width, args.epsilon);
    const float earlier = total * __builtin_expf(peak - Max(peak, score));
    peak = Max(peak, score);
    const float share = __builtin_expf(score - peak);
    total = earlier + share;
    CombineRows(out, stream, width,
                [kept = earlier / total, added = share / total](Floats mix, Floats values)
                    KIMI_INLINE_LAMBDA { return mix * kept + values * added; });
  }
}

void Activate(const Activation& activation, float* gate, const float* up, Index rows, Index cols) {
  const auto cap = [](float limit) {
    return [limit, inverse = limit == 0 ? 0 : 1 / limit](Floats x)
               KIMI_INLINE_LAMBDA { return limit == 0 ? x : Tanh(x * inverse) * limit; };
  };
  const auto cap_gate = cap(activation.gate_cap);
  const auto cap_up = cap(activation.up_cap);
  for (Index row = 0; row < rows; ++row, gate += kTileCols, up += kTileCols) {
    for (Index i = 0; i < cols; i += kLanes) {
      const auto g = Load<Floats>(gate + i);
      Store(gate + i, cap_gate(g) / (1.0F + Exp(-g)) * cap_up(Load<Floats>(up + i)));
    }
  }
}

void Gate(float* x, const float* gates, Index count) {
  CombineRows(x, gates, count, [](Floats values, Floats gate) KIMI_INLINE_LAMBDA {
    return values / (1.0F + Exp(-gate));
  });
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
  CombineRows(out, x, count,
              [=](Floats sum, Floats values) KIMI_INLINE_LAMBDA { return sum + values * scale; });
}

}  // namespace kimi::cpu::KIMI_ISA
