// The tensor-core product for unquantised weights.
#include "cuda/kernels/decoders/floats.cuh"
#include "cuda/kernels/tensor_product.cuh"

namespace kimi::cuda {

template TensorProductKernel TensorProductFor<Encoding::kF32>(Width);
template TensorProductKernel TensorProductFor<Encoding::kF16>(Width);
template TensorProductKernel TensorProductFor<Encoding::kBf16>(Width);

}  // namespace kimi::cuda
