// Rows of activations, four values at a time, at any width and alignment.
#pragma once

#include "checkpoint/model_spec.h"
#include "cuda/kernels/common.cuh"

namespace kimi::cuda {

__device__ inline float4 operator*(float4 a, float4 b) {
  return {a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w};
}
__device__ inline float4 operator*(float4 a, float b) { return a * float4{b, b, b, b}; }

// sum + scale * v
__device__ inline float4 AddScaled(float4 sum, float scale, float4 v) {
  return {fmaf(scale, v.x, sum.x), fmaf(scale, v.y, sum.y), fmaf(scale, v.z, sum.z),
          fmaf(scale, v.w, sum.w)};
}

// sum + a . b
__device__ inline float AddDot(float sum, float4 a, float4 b) {
  return fmaf(a.x, b.x, fmaf(a.y, b.y, fmaf(a.z, b.z, fmaf(a.w, b.w, sum))));
}

__device__ inline uint2 PackBf16(float4 v) { return {PackBf16(v.x, v.y), PackBf16(v.z, v.w)}; }
__device__ inline float4 UnpackBf16(uint2 bits) {
  return {LowBf16(bits.x), HighBf16(bits.x), LowBf16(bits.y), HighBf16(bits.y)};
}
__device__ inline float4 RoundToBf16(float4 v) { return UnpackBf16(PackBf16(v)); }

// x * sigmoid(gate)
__device__ inline float Gated(float x, float gate) { return __fdividef(x, 1 + expf(-gate)); }

__device__ inline float Activate(const Activation& activation, float gate, float up) {
  const auto cap = [](float x, float limit) {
    return limit == 0 ? x : limit * tanhf(__fdividef(x, limit));
  };
  return cap(up, activation.up_cap) * Gated(cap(gate, activation.gate_cap), gate);
}

// Whether a row's values from `col`, a multiple of 4, can be moved with one instruction.
__device__ inline bool IsWholeQuad(const Activations& row, int col, int cols) {
  const auto address = reinterpret_cast<std::uintptr_t>(row.data);
  return col + 4 <= cols && (address & (4 * SizeOf(row.element) - 1)) == 0;
}

// Values `col` to `col + 3` of a row that has `cols`; zeros past its end.
__device__ inline float4 LoadQuad(const Activations& row, int col, int cols) {
  if (IsWholeQuad(row, col, cols)) {
    return row.element == Element::kF32 ? static_cast<const float4*>(row.data)[col / 4]
                                        : UnpackBf16(static_cast<const uint2*>(row.data)[col / 4]);
  }
  const auto one = [&](int i) { return col + i < cols ? Load(row, col + i) : 0; };
  return {one(0), one(1), one(2), one(3)};
}

__device__ inline void StoreQuad(const Activations& row, int col, int cols, float4 v) {
  if (!IsWholeQuad(row, col, cols)) {
    const float values[] = {v.x, v.y, v.z, v.w};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (col + i < cols) Store(row, col + i, values[i]);
    }
  } else if (row.element == Element::kF32) {
    static_cast<float4*>(row.data)[col / 4] = v;
  } else {
    static_cast<uint2*>(row.data)[col / 4] = PackBf16(v);
  }
}

}  // namespace kimi::cuda
