#pragma once

#include "backend/vision_pass.h"
#include "cuda/blas.h"
#include "cuda/kernels/vision_attention.h"
#include "cuda/products.h"
#include "cuda/scratch.h"
#include "cuda/stream.h"

namespace kimi::cuda {

// Turns the operations of a VisionPass into launches. It has scratch memory of its own, so it needs
// no language model, and changes nothing that a step's graph refers to.
//
// In `fast`, all that lies between a norm and the residual is bf16.
class Vision {
 public:
  Vision(Stream& stream, Blas& blas, Precision precision, const VisionWork& work);

  Status Reserve();

  void Run(const EmbedPatchesArgs& args);
  void Run(const StoreHeadsArgs& args);
  void Run(const AttendPatchesArgs& args);
  void Run(const MlpArgs& args);
  void Run(const NormalizeArgs& args);
  void Run(const MergePatchesArgs& args);

 private:
  bool fast() const { return precision_ == Precision::kFast; }
  Element element() const { return fast() ? Element::kBf16 : Element::kF32; }

  // Room for what `weights` will multiply.
  Activations InputOf(const Matrix& weights, Index rows);

  // weights * norm(x), in scratch memory.
  Activations Widen(const Normalizer& norm, const Matrix& weights, const float* x, Index rows);

  // out = affine(x), or out += that.
  void Project(const Affine& affine, const Activations& x, Index rows, float* out, bool accumulate);

  Stream& stream_;
  Blas& blas_;
  Precision precision_;
  VisionWork work_;
  Scratch scratch_;
  Products products_;
  Buffer head_memory_;
  Buffer turns_;
  Buffer times_;
  PatchHeads heads_{};
};

}  // namespace kimi::cuda
