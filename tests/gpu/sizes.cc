#include "gpu/sizes.h"

#include "emulator/control.h"

namespace kimi::gpu_check {
namespace {

bool small_sizes = false;

}  // namespace

bool Emulated() { return emulator::FindControl() != nullptr; }

Sizes CurrentSizes() {
  if (small_sizes) return Sizes::kSmall;
  return Emulated() ? Sizes::kEmulated : Sizes::kFull;
}

void UseSmallSizes() { small_sizes = true; }

}  // namespace kimi::gpu_check
