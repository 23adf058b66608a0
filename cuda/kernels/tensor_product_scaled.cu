// The tensor-core product for the encodings with separate scales.
#include "cuda/kernels/tensor_product.cuh"

namespace kimi::cuda {

template TensorProductKernel TensorProductFor<Encoding::kFp8>(Width);
template TensorProductKernel TensorProductFor<Encoding::kInt4>(Width);

}  // namespace kimi::cuda
