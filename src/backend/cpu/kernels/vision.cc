// The vision kernels in float32, and in int16 where that is faster.
#include "backend/cpu/kernels/vision_entry_points.h"

namespace kimi::cpu::KIMI_ISA {

constinit const VisionKernels kExactVision = kVisionEntryPoints<FloatArithmetic>;
constinit const VisionKernels kFastVision =
    kVisionEntryPoints<std::conditional_t<kHasFastPairs, Int16Arithmetic, FloatArithmetic>,
                       std::conditional_t<kHasFastPairs, Int16Arithmetic, Bf16Storage>>;

void NormalizeRow(const Normalizer& norm, const float* x, float* out) {
  const Index width = norm.gain.cols;
  if (norm.centres) {
    const Index whole = width / kLanes * kLanes;
    Floats sums{};
    for (Index i = 0; i < whole; i += kLanes) sums += Load<Floats>(x + i);
    for (Index i = whole; i < width; ++i) sums[0] += x[i];
    const float mean = Sum(sums) / static_cast<float>(width);
    for (Index i = 0; i < whole; i += kLanes) Store(out + i, Load<Floats>(x + i) - mean);
    for (Index i = whole; i < width; ++i) out[i] = x[i] - mean;
  }
  RmsNormRow(norm.gain, norm.epsilon, norm.centres ? out : x, out);
  for (Index col = 0; col < width && !norm.bias.empty(); col += kStripeCols) {
    alignas(64) float bias[kStripeCols];
    const Index count = Min(kStripeCols, width - col);
    DecodeFloats(norm.bias, 0, col, count, bias);
    AddScaled(out + col, 1, bias, count);
  }
}

}  // namespace kimi::cpu::KIMI_ISA
