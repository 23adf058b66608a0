#pragma once

#include <cstdint>

#include "emulator/runtime/library.h"

namespace kimi::emulator {

// A batch of column-major matrices in device memory. Sizes are in elements.
struct Matrices {
  const void* data = nullptr;
  bool bf16 = false;  // Otherwise float32.
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t pitch = 0;   // Between columns.
  std::int64_t stride = 0;  // Between batch items.

  std::int64_t element_bytes() const { return bf16 ? 2 : 4; }
  std::int64_t column_bytes() const { return rows * element_bytes(); }

  // In bytes from `data`.
  std::int64_t ColumnOffset(std::int64_t item, std::int64_t column) const {
    return (item * stride + column * pitch) * element_bytes();
  }
};

// C = alpha op(A) op(B) + beta C, for each item of a batch.
struct Gemm {
  Matrices a;
  Matrices b;
  Matrices c;
  bool transpose_a = false;
  bool transpose_b = false;
  std::int64_t batch = 1;
  float alpha = 1;
  float beta = 0;  // With 0, C is not read.
};

// Sums in float32, in an order that depends on the shape as it does in cuBLAS: a column gets other
// low bits when it has more neighbours.
void Multiply(const Gemm& gemm, const library::KernelMemory& memory);

}  // namespace kimi::emulator
