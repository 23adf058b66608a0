// What the launcher of the tensor-core product and its instantiations share.
#pragma once

#include "cuda/kernels/tiling.h"

namespace kimi::cuda {

struct TensorProductParams {
  Product product;
  Tiling tiling;
  Norm norm;
  unsigned* arrivals;
};

using TensorProductKernel = void (*)(TensorProductParams);

// Instantiated for one family of decoders in each of the files tensor_product_*.cu.
template <Encoding kOf>
TensorProductKernel TensorProductFor(Width width);

}  // namespace kimi::cuda
