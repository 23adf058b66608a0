// The tensor-core product for Cubic.
#include "cuda/kernels/decoders/cubic.cuh"
#include "cuda/kernels/tensor_product.cuh"

namespace kimi::cuda {

template TensorProductKernel TensorProductFor<Encoding::kCubic2>(Width);
template TensorProductKernel TensorProductFor<Encoding::kCubic3>(Width);
template TensorProductKernel TensorProductFor<Encoding::kCubic4>(Width);

}  // namespace kimi::cuda
