// The tensor-core product for GGUF's IQ types below four bits.
#include "cuda/kernels/decoders/codebooks.cuh"
#include "cuda/kernels/tensor_product.cuh"

namespace kimi::cuda {

template TensorProductKernel TensorProductFor<Encoding::kIq1S>(Width);
template TensorProductKernel TensorProductFor<Encoding::kIq1M>(Width);
template TensorProductKernel TensorProductFor<Encoding::kIq2Xxs>(Width);
template TensorProductKernel TensorProductFor<Encoding::kIq2Xs>(Width);
template TensorProductKernel TensorProductFor<Encoding::kIq2S>(Width);
template TensorProductKernel TensorProductFor<Encoding::kIq3Xxs>(Width);
template TensorProductKernel TensorProductFor<Encoding::kIq3S>(Width);

}  // namespace kimi::cuda
