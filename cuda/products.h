#pragma once

#include "backend/operations.h"
#include "cuda/activations.h"
#include "cuda/blas.h"
#include "cuda/stream.h"

namespace kimi::cuda {

// Products of dense matrices with activations: chooses a kernel or cuBLAS, and converts for it.
//
// In `fast`, weights and activations are rounded to bf16 and sums are float32, whichever is chosen.
// In `exact`, activations must be float32 and nothing is rounded.
class Products {
 public:
  // out[row, head] = the head's matrix * x[row, head], for the model's key_up or value_up or the
  // transpose of one. `rows` may exceed the reserved number if `x` is bf16.
  void Heads(const HeadMatrices& matrices, Index heads, const Activations& x, Index rows,
             const Activations& out);
};

}  // namespace kimi::cuda
