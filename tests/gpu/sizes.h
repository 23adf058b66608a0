// How large a problem the device can take in reasonable time.
#pragma once

#include <cstdint>

namespace kimi::gpu_check {

enum class Sizes : std::uint8_t {
  kSmall,     // With --small: for compute-sanitizer, and the emulator's further architectures.
  kEmulated,  // About 15 million warp instructions a second.
  kFull,      // A GPU at its full speed.
};

bool Emulated();
Sizes CurrentSizes();
void UseSmallSizes();

template <typename T>
T BySize(const T& small, const T& emulated, const T& full) {
  const Sizes sizes = CurrentSizes();
  return sizes == Sizes::kSmall ? small : sizes == Sizes::kEmulated ? emulated : full;
}

}  // namespace kimi::gpu_check
