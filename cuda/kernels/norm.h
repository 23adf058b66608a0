#pragma once

#include <cstdint>

#include "backend/operations.h"

namespace kimi::cuda {

// An RMS norm that a kernel applies to its input on the way in, and whose result it also writes.
struct Norm {
  const std::uint8_t* weight = nullptr;  // Null if there is no norm.
  Encoding encoding = Encoding::kF32;
  float epsilon = 0;
  float* out = nullptr;  // Packed rows. It may be the input.

  static Norm Of(const RmsNormArgs& args) {
    return {args.weight.data, args.weight.encoding, args.epsilon, args.out};
  }
  constexpr bool present() const { return weight != nullptr; }
};

}  // namespace kimi::cuda
