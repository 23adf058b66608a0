#pragma once

#include "backend/operations.h"

namespace kimi::cuda {

// The rotation of one pair at one position.
class Turn {
 public:
  __device__ Turn(const Rotation& rotation, int position, int pair) {
    constexpr double kTurnsPerRadian = 0.15915494309189535;
    const float angle = static_cast<float>(position) * rotation.frequencies[pair];
    const double turns = angle * kTurnsPerRadian;
    sincospif(2 * static_cast<float>(turns - rint(turns)), &sin_, &cos_);
    sin_ *= rotation.magnitude;
    cos_ *= rotation.magnitude;
  }

  __device__ float2 operator()(const float* x) const {
    return {x[0] * cos_ - x[1] * sin_, x[0] * sin_ + x[1] * cos_};
  }

 private:
  float sin_;
  float cos_;
};

}  // namespace kimi::cuda
