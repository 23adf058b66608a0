// Chooses among the kernels. This file is compiled for the baseline processor.
#include "encoding/fitting/fitting.h"

#include <algorithm>
#include <array>

#include "encoding/fitting/kernels.h"

namespace kimi {

namespace cpu::generic::fitting {
extern const FitKernels kKernels;
}
namespace cpu::avx2::fitting {
extern const FitKernels kKernels;
}
namespace cpu::avx512::fitting {
extern const FitKernels kKernels;
}

namespace {

// On 64-bit Arm the generic kernels are NEON already: dot products would add nothing.
const FitKernels& KernelsOf([[maybe_unused]] InstructionSet set) {
#if defined(__x86_64__)
  using enum InstructionSet;
  if (set == kAvx2) return cpu::avx2::fitting::kKernels;
  if (set == kAvx512 || set == kAvx512Bf16) return cpu::avx512::fitting::kKernels;
#endif
  return cpu::generic::fitting::kKernels;
}

}  // namespace

bool CanFit(Encoding encoding) {
  using enum Encoding;
  constexpr std::array kBlocks = {kQ4_0, kQ5_0, kQ8_0,  kQ2K,   kQ3K,        kQ4K,
                                  kQ5K,  kQ6K,  kIq4Nl, kIq4Xs, kMxfp4Blocks};
  return IsFloat(encoding) || std::ranges::count(kBlocks, encoding) != 0;
}

bool Fit(InstructionSet set, Encoding encoding, const FitInput& input, std::uint8_t* out) {
  return KernelsOf(set).fit(encoding, input, out);
}

void FitCubic(InstructionSet set, const FitInput& input, const CubicOutput& out) {
  KernelsOf(set).fit_cubic(input, out);
}

}  // namespace kimi
