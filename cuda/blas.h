#pragma once

#include <memory>

#include "cuda/activations.h"
#include "cuda/stream.h"

namespace kimi::cuda {

// out[row, head] = weights[head] * x[row, head], or that added to `out`, with float32 sums.
// The weights are of x's type; `out` is too, or else float32. All three start at multiples of 16
// bytes, in every row and head.
struct Gemm {
  Activations weights;  // Its rows are outputs, or inputs if `transposed`.
  bool transposed = false;
  Index inputs;
  Index outputs;
  Index heads = 1;
  Activations x;
  Index rows;
  Activations out;
  bool accumulate = false;
};

// cuBLAS, which is large, and so is loaded only by a backend that will use it.
class Blas {
 public:
  explicit Blas(Stream& stream);
  ~Blas();

  // Does nothing once it has succeeded.
  Status Load();

  // Whether `matrix` is aligned as Run() needs.
  static bool Accepts(const Activations& matrix);

  void Run(const Gemm& gemm);

 private:
  struct Library;

  Stream& stream_;
  std::unique_ptr<Library> library_;
};

}  // namespace kimi::cuda
