#pragma once

#include <cstdint>

#include "backend/cuda_layout.h"
#include "base/numeric.h"

namespace kimi::cuda {

enum class Element : std::uint8_t { kF32, kBf16 };

constexpr Index SizeOf(Element element) { return element == Element::kF32 ? 4 : 2; }

// Activations in GPU memory, as [rows, heads, values]. Strides count elements. In bf16, every row
// and head starts at a multiple of 16 bytes.
struct Activations {
  void* data = nullptr;
  Element element = Element::kF32;
  Index row_stride = 0;
  Index head_stride = 0;  // 0 if there is one head, or all heads share their values.

  static Activations Floats(const float* data, Index row_stride, Index head_stride = 0) {
    return {const_cast<float*>(data), Element::kF32, row_stride, head_stride};
  }

  // The view that starts `offset` elements further on.
  constexpr Activations From(Index offset) const {
    return {static_cast<std::uint8_t*>(data) + offset * SizeOf(element), element, row_stride,
            head_stride};
  }
};

}  // namespace kimi::cuda
