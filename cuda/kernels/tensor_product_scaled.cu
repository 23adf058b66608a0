// The tensor-core product for evenly spaced and floating-point codes with separate scales.
#include "cuda/kernels/decoders/scaled.cuh"
#include "cuda/kernels/tensor_product.cuh"

namespace kimi::cuda {

template TensorProductKernel TensorProductFor<Encoding::kFp8>(Width);
template TensorProductKernel TensorProductFor<Encoding::kInt4>(Width);
template TensorProductKernel TensorProductFor<Encoding::kMxfp4>(Width);
template TensorProductKernel TensorProductFor<Encoding::kNvfp4>(Width);
template TensorProductKernel TensorProductFor<Encoding::kW4A8>(Width);

}  // namespace kimi::cuda
