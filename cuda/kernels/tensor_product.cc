#include "cuda/kernels/tensor_product.h"

namespace kimi::cuda {
namespace {

// Null for an encoding that is not tuned.
template <int kFrom = 0>
TensorProductKernel KernelFor(Encoding encoding, Width width) {
  if constexpr (kFrom == kEncodingCount) {
    return nullptr;
  } else {
    constexpr auto kOf = static_cast<Encoding>(kFrom);
    if constexpr (LayoutOf(kOf).tuned()) {
      if (encoding == kOf) return TensorProductFor<kOf>(width);
    }
    return KernelFor<kFrom + 1>(encoding, width);
  }
}

}  // namespace

void LaunchTensorProduct(Stream& stream, const Product& product, const Norm& norm,
                         unsigned* arrivals) {
  const Tiling tiling = ChooseTiling(product, stream);
  const LaunchShape shape{dim3(product.tiles() * tiling.blocks, product.heads), tiling.threads(),
                          tiling.shared_bytes};
  stream.Launch(KernelFor(product.weights.encoding, tiling.width), shape,
                TensorProductParams{product, tiling, norm, arrivals});
}

}  // namespace kimi::cuda
