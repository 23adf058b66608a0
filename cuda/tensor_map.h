// Describes an array in GPU memory to the Tensor Memory Accelerator of sm_90.
#pragma once

#include <cuda.h>

#include <span>

#include "cuda/stream.h"

namespace kimi::cuda {

struct TensorAxis {
  Index size;
  int box;           // How much of it one copy takes: at most 256.
  Index stride = 0;  // In bytes, a multiple of 16. The first axis is dense, and has none.
};

// `data` is a multiple of 16. If the driver refuses, the stream fails.
CUtensorMap MapTensor(Stream& stream, const void* data, CUtensorMapDataType type,
                      std::span<const TensorAxis> axes, CUtensorMapSwizzle swizzle);

}  // namespace kimi::cuda
