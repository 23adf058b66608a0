// The tensor-core product for GGUF's blocks of 32.
#include "cuda/kernels/tensor_product.cuh"

namespace kimi::cuda {

template TensorProductKernel TensorProductFor<Encoding::kQ4_0>(Width);
template TensorProductKernel TensorProductFor<Encoding::kQ5_0>(Width);
template TensorProductKernel TensorProductFor<Encoding::kQ8_0>(Width);

}  // namespace kimi::cuda
