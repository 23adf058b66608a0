// The tensor-core product for GGUF's K types.
#include "cuda/kernels/decoders/k_quants.cuh"
#include "cuda/kernels/tensor_product.cuh"

namespace kimi::cuda {

template TensorProductKernel TensorProductFor<Encoding::kQ2K>(Width);
template TensorProductKernel TensorProductFor<Encoding::kQ3K>(Width);
template TensorProductKernel TensorProductFor<Encoding::kQ4K>(Width);
template TensorProductKernel TensorProductFor<Encoding::kQ5K>(Width);
template TensorProductKernel TensorProductFor<Encoding::kQ6K>(Width);

}  // namespace kimi::cuda
