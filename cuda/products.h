#pragma once

#include "backend/operations.h"
#include "cuda/activations.h"
#include "cuda/blas.h"
#include "cuda/kernels/product.h"
#include "cuda/scratch.h"
#include "cuda/stream.h"
#include "kimi/device.h"

namespace kimi::cuda {

// Products of dense matrices with activations: chooses a kernel or cuBLAS, and converts for it.
//
// In `fast`, weights and activations are rounded to bf16 and sums are float32, whichever is chosen.
// In `exact`, activations must be float32 and nothing is rounded.
//
// A `norm` is one that has yet to run, whose output is the operation's input. It may be null.
class Products {
 public:
  Products(Stream& stream, Blas& blas, Scratch& scratch, Precision precision)
      : stream_(stream), blas_(blas), scratch_(scratch), fast_(precision == Precision::kFast) {}

  void RmsNorm(const RmsNormArgs& args);
  void Linear(const LinearArgs& args, const RmsNormArgs* norm);

  // Returns the input of `down`, which is valid until the next operation. Unless `accumulate`, it
  // overwrites its output.
  Activations Ffn(const FfnArgs& args, const RmsNormArgs* norm, bool accumulate = true);

  // Choices outside [first, end) become kNoExpert.
  void Route(const RouteArgs& args, const RmsNormArgs* norm, Index first, Index end);

  // out = weights * x, or out += that.
  void Multiply(const Matrix& weights, const Activations& x, Index rows, const Activations& out,
                bool accumulate, const RmsNormArgs* norm = nullptr);

  // out[row, head] = the head's matrix * x[row, head], for the model's key_up or value_up or the
  // transpose of one. `rows` may exceed the reserved number if `x` is bf16.
  void Heads(const HeadMatrices& matrices, Index heads, const Activations& x, Index rows,
             const Activations& out);

  // A copy in bf16 of `x`, which is in float32, made in the same pass as the norm.
  Activations Rounded(const Activations& x, Index rows, Index heads, Index cols,
                      const RmsNormArgs* norm = nullptr);

 private:
  enum class Method : std::uint8_t { kPlain, kGemv, kTensorCores, kBlas };

  Method Choose(const Product& product) const;
  void Run(Product product, const RmsNormArgs* norm);
  void RunBlas(const Product& product, bool transposed);

  // out = weights * x in float32, whatever the precision.
  void Unrounded(const Matrix& weights, const float* x, Index rows, const Activations& out,
                 const RmsNormArgs* norm);

  // `weights` as floats of the given type: themselves, or a copy in scratch memory.
  Activations Expanded(const Matrix& weights, Element element);

  Stream& stream_;
  Blas& blas_;
  Scratch& scratch_;
  bool fast_;
};

}  // namespace kimi::cuda
