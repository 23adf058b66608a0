#include "cuda/kernels/decoders.cuh"
#include "cuda/kernels/tensor_product.h"

namespace kimi::cuda {

void LaunchTensorProduct(Stream& stream, const Product& product, const Norm& norm,
                         unsigned* arrivals) {
  const Tiling tiling = ChooseTiling(product, stream.gpu().multiprocessors);
  const LaunchShape shape{dim3(product.tiles() * tiling.blocks, product.heads), tiling.threads(),
                          tiling.shared_bytes};
  WithEncoding(product.weights.encoding, [&](auto encoding) {
    stream.Launch(TensorProductFor<encoding.value>(tiling.width), shape,
                  TensorProductParams{product, tiling, norm, arrivals});
  });
}

}  // namespace kimi::cuda
