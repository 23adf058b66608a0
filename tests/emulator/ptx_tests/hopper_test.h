// What the tests of sm_90a share.
#pragma once

#include <cuda.h>

#include <initializer_list>
#include <span>

#include "cuda/tensor_map.h"
#include "device_test.h"

namespace kimi::ptx {

class HopperTest : public testing::Test {
 protected:
  CUtensorMap Map(const void* data, CUtensorMapDataType type,
                  std::initializer_list<cuda::TensorAxis> axes,
                  CUtensorMapSwizzle swizzle = CU_TENSOR_MAP_SWIZZLE_NONE) {
    return cuda::MapTensor(stream_, data, type, std::span(axes.begin(), axes.size()), swizzle);
  }

  cuda::Stream stream_ = std::move(*cuda::Stream::Create({}));
};

}  // namespace kimi::ptx
