// The tensor-core product for GGUF's blocks of 32, and IQ4_XS.
#include "cuda/kernels/decoders/blocks.cuh"
#include "cuda/kernels/tensor_product.cuh"

namespace kimi::cuda {

template TensorProductKernel TensorProductFor<Encoding::kQ4_0>(Width);
template TensorProductKernel TensorProductFor<Encoding::kQ4_1>(Width);
template TensorProductKernel TensorProductFor<Encoding::kQ5_0>(Width);
template TensorProductKernel TensorProductFor<Encoding::kQ5_1>(Width);
template TensorProductKernel TensorProductFor<Encoding::kQ8_0>(Width);
template TensorProductKernel TensorProductFor<Encoding::kIq4Nl>(Width);
template TensorProductKernel TensorProductFor<Encoding::kIq4Xs>(Width);
template TensorProductKernel TensorProductFor<Encoding::kMxfp4Blocks>(Width);

}  // namespace kimi::cuda
